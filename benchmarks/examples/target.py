"""Each sample three times: as torch has it, with its values 0.2% off, and with only its gradients so."""

import copy
import os
import pickle
from pathlib import Path

import torch

FACTOR = 1.002


class SteeperSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, cotangent):
        return cotangent * FACTOR


def changed(value, change):
    if isinstance(value, tuple | list):
        return tuple(changed(each, change) for each in value)
    return change(value) if isinstance(value, torch.Tensor) and value.is_floating_point() else value


def twin(reference, change):
    if not isinstance(reference, torch.nn.Module):
        return lambda *given: changed(reference(*given), change)
    module = copy.deepcopy(reference)
    module.register_forward_hook(lambda module, given, result: changed(result, change))
    return module


CHANGES = {"sound": lambda x: x, "value": lambda x: x * FACTOR, "gradient": SteeperSlope.apply}
operators = {
    f"{name}_{kind}": {"function": twin(reference, change), "reference": reference, "example": example}
    for name, (reference, example) in pickle.loads(Path(os.environ["SAMPLES"]).read_bytes()).items()
    for kind, change in CHANGES.items()
}
