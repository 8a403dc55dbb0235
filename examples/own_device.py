"""A device of your own for torch, written in Python, and checked on every op that torch has:

    opconform run examples/own_device.py --device toy --op sigmoid --op sum

Its memory is the host's, and it borrows every kernel from the CPU but one. That one, sigmoid, overflows.
A real backend's file needs only `extends`, and the import that registers the device.
"""

import functools

import torch
from torch.utils._pytree import tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

extends = "torch"  # or "ops"
name = "toy device"

_setup_privateuseone_for_python_backend("toy")
torch.autograd.set_multithreading_enabled(False)  # a thread that runs Python kernels may outlive Python

aten, TOY = torch.ops.aten, torch.device("toy", 0)
ONLY_METADATA = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)  # for its kernels that touch no memory
TAKE_CPU_TENSORS = (aten.index, aten._index_put_impl_)


def on_cpu(x):
    """The same memory, as the CPU's kernels want it."""
    if isinstance(x, torch.Tensor) and x.device == TOY:
        memory = x.untyped_storage().memory
        return torch.empty(0, dtype=x.dtype).set_(memory, x.storage_offset(), x.shape, x.stride())
    return torch.device("cpu") if isinstance(x, torch.device) else x


def on_toy(x, into=None):
    if not isinstance(x, torch.Tensor):
        return x
    memory = x.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), TOY, memory.nbytes())
    storage.memory = memory
    into = torch._C._acc.create_empty_tensor((0,), x.dtype) if into is None else into
    place = storage, x.storage_offset(), x.shape, x.stride()
    aten.set_.source_Storage_storage_offset.redispatch(ONLY_METADATA, into, *place)
    return into


def as_tensors(op, arguments):
    """A Python kernel gets the 2 of `x % 2` as a number, and few ops take it back as one."""
    if torch._C._should_allow_numbers_as_tensors(op.overloadpacket.__name__):
        return arguments
    like = next((x for x in arguments if isinstance(x, torch.Tensor)), None)
    return [
        torch.tensor(x, dtype=torch.result_type(like, x))
        if isinstance(x, int | float) and isinstance(parameter.type, torch.TensorType)
        else x
        for x, parameter in zip(arguments, op._schema.arguments, strict=False)
    ]


def borrowed(name, *arguments, **options):
    """Runs the CPU's kernel. Like a GPU, the device takes no CPU tensor but a 0-D one."""
    packet, _, overload = name.partition(".")
    op, originals = getattr(getattr(aten, packet), overload or "default"), {}
    if op.is_view:
        return op.redispatch(ONLY_METADATA, *arguments, **options)

    def lent(x):
        alias = on_cpu(x)
        if isinstance(x, torch.Tensor):
            if alias is x and x.ndim and op.overloadpacket not in TAKE_CPU_TENSORS:
                raise RuntimeError(f"{op} expected all tensors to be on the same device")
            originals[id(alias)] = x
        return alias

    def returned(x):  # an argument that was written to may have been resized
        original = originals.get(id(x))
        return x if original is x else on_toy(x, into=original)

    arguments, options = tree_map(lent, (arguments, options))
    return tree_map(returned, op(*as_tensors(op, arguments), **options))


def copy(source, destination, non_blocking=False):
    on_cpu(destination).copy_(on_cpu(source))
    return destination


def sigmoid(x):
    power = on_cpu(x).double().exp()
    return on_toy((power / (1 + power)).to(torch.result_type(x, 1.0)))


of_the_cpu = torch._C._dispatch_get_registrations_for_dispatch_key("CPU")
names = [each.removeprefix("aten::") for each in of_the_cpu if each.startswith("aten::")]
kernels = {
    each: functools.partial(borrowed, each) for each in [*names, "convolution", "convolution_backward"]
}
kernels |= {"_copy_from": copy, "sigmoid": sigmoid}

library = torch.library.Library("aten", "IMPL")
for each in kernels:
    library.impl(each, lambda *a, _name=each, **k: kernels[_name](*a, **k), "PrivateUse1")
