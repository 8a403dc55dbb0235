"""Collectives over the default process group, made of sends and receives. They have no gradient."""

import functools
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, distributed

from opconform.ops import arguments
from opconform.ops.dtypes import cast, widened

_OPERATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": torch.add,
    "prod": torch.mul,
    "min": torch.minimum,
    "max": torch.maximum,
}


def _ranks(name: str) -> range:
    if not distributed.is_initialized():
        raise RuntimeError(f"{name}: call torch.distributed.init_process_group first")
    return range(distributed.get_world_size())


def _rank(name: str, option: str, value: int) -> int:
    if arguments.integer(name, option, value) not in _ranks(name):
        raise ValueError(f"{name}: {option} {value} is out of range for {len(_ranks(name))} ranks")
    return value


def _one_for_each_rank(name: str, arrays: Sequence[Tensor]) -> dict[int, Tensor]:
    if not isinstance(arrays, (list, tuple)) or len(arrays) != len(_ranks(name)):
        raise ValueError(f"{name}: arrays must be a list of {len(_ranks(name))} tensors, one for each rank")
    tensors = [arguments.tensor(name, "each of arrays", each) for each in arrays]
    if len({(each.shape, each.dtype, each.device) for each in tensors}) > 1:
        raise ValueError(f"{name}: the arrays must have one shape, dtype and device")
    return dict(enumerate(tensors))


def _copy_for_each_rank(name: str, x: Tensor) -> dict[int, Tensor]:
    return dict.fromkeys(_ranks(name), arguments.tensor(name, "x", x))


def _exchange(outgoing: Mapping[int, Tensor], sources: Sequence[int], like: Tensor) -> list[Tensor]:
    """Sends each tensor to its rank, and returns what each of `sources` sends here, in new storage."""
    here = distributed.get_rank()
    dense = {to: x.detach().clone(memory_format=torch.contiguous_format) for to, x in outgoing.items()}
    received = [dense[here] if source == here else like.new_empty(like.shape) for source in sources]
    transfers: list[tuple[Callable[..., object], Tensor, int]] = [
        (distributed.isend, x, to) for to, x in dense.items()
    ]
    transfers += [(distributed.irecv, x, source) for x, source in zip(received, sources, strict=True)]
    # As bytes, since NCCL lacks some dtypes; and in one batch, or it would deadlock on crossing sends.
    batch = [
        distributed.P2POp(direction, x.view(-1).view(torch.uint8), peer)
        for direction, x, peer in transfers
        if peer != here and x.numel()
    ]
    for transfer in distributed.batch_isend_irecv(batch) if batch else ():
        transfer.wait()
    return received


def _combiner(name: str, op: str) -> Callable[[list[Tensor]], Tensor]:
    operation = _OPERATIONS[arguments.choice(name, "op", op, tuple(_OPERATIONS))]

    def combine(parts: list[Tensor]) -> Tensor:
        """In the ranks' order, so that every rank gets the same bits."""
        dtype = parts[0].dtype
        return cast(functools.reduce(operation, [cast(each, widened(dtype)) for each in parts]), dtype)

    return combine


def dist_scatter(arrays: Sequence[Tensor], src: int = 0) -> Tensor:
    """Rank r gets `arrays[r]` of rank `src`; the other ranks' lists only give the shape and dtype."""
    outgoing = _one_for_each_rank("dist_scatter", arrays)
    sends = _rank("dist_scatter", "src", src) == distributed.get_rank()
    return _exchange(outgoing if sends else {}, [src], arrays[0])[0]


def all_to_all(arrays: Sequence[Tensor]) -> list[Tensor]:
    """Rank r gets `arrays[r]` of every rank."""
    return _exchange(_one_for_each_rank("all_to_all", arrays), _ranks("all_to_all"), arrays[0])


def all_gather(x: Tensor) -> list[Tensor]:
    """Every rank gets the `x` of every rank."""
    return _exchange(_copy_for_each_rank("all_gather", x), _ranks("all_gather"), x)


def all_reduce(x: Tensor, op: str = "sum") -> Tensor:
    """Every rank gets the elementwise sum, prod, min or max of the ranks' `x`."""
    combine = _combiner("all_reduce", op)
    return combine(_exchange(_copy_for_each_rank("all_reduce", x), _ranks("all_reduce"), x))


def reduce(x: Tensor, dst: int = 0, op: str = "sum") -> Tensor | None:
    """As `all_reduce` on rank `dst`, and None on the others."""
    combine = _combiner("reduce", op)
    outgoing = {_rank("reduce", "dst", dst): arguments.tensor("reduce", "x", x)}
    parts = _exchange(outgoing, _ranks("reduce") if distributed.get_rank() == dst else [], x)
    return combine(parts) if parts else None


def broadcast(x: Tensor, src: int = 0) -> Tensor:
    """Every rank gets the `x` of rank `src`."""
    outgoing = _copy_for_each_rank("broadcast", x)
    sends = _rank("broadcast", "src", src) == distributed.get_rank()
    return _exchange(outgoing if sends else {}, [src], x)[0]


def reduce_scatter(arrays: Sequence[Tensor], op: str = "sum") -> Tensor:
    """Rank r gets the elementwise sum, prod, min or max of the ranks' `arrays[r]`."""
    combine = _combiner("reduce_scatter", op)
    outgoing = _one_for_each_rank("reduce_scatter", arrays)
    return combine(_exchange(outgoing, _ranks("reduce_scatter"), arrays[0]))
