"""torch with the CPU kernel that BROKEN names, such as native_layer_norm_backward, made 0.1% too large."""

import os

import torch

extends = "torch"
op = os.environ["BROKEN"]
sound = torch.library.get_kernel(f"aten::{op}", "CPU")


def broken(keys, *arguments, **options):
    results = sound.call_boxed(keys, *arguments, **options)
    first = results[0] if isinstance(results, tuple) else results
    if first is not None:
        first.mul_(1.001)
    return results


library = torch.library.Library("aten", "IMPL")
library.impl(op, broken, "CPU", with_keyset=True)
