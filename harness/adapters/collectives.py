"""How each framework joins two ranks, and its collectives as one rank calls them."""

from dataclasses import replace

from opconform.cases.case import OUTPUT, Case
from opconform.cases.op import Op
from opconform.harness.adapters.framework import Row, translate
from opconform.reference.formulas.collectives import RANKS, place

# The source finds its place in RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT, as under torchrun, and
# a folder that both ranks share in OPCONFORM_RANKS.
OWN_RANK = 'import os\nrank = int(os.environ["RANK"])\n'

# How backends turn down a dtype or a view. Giving wrong values for one is another matter.
REFUSAL = (
    r"^Invalid scalar type|(is not supported|Unsupported data type) for NCCL"
    r"|Unconvertible NCCL type \w"  # without the dtype, this is about an error code that torch does not know
    r"|[Tt]ensors? (for P2P )?must be (contiguous|non-overlapping and dense)"
)

_IN_PLACE = """
def in_place(collective, result, *arguments, **options):
    collective(result, *arguments, **options)
    return result
"""

_TORCH_GROUP = """\
import torch.distributed as dist
store = "file://" + os.path.join(os.environ["OPCONFORM_RANKS"], "store")
dist.init_process_group("BACKEND", init_method=store, rank=rank, world_size=2)
"""
_A_GPU_EACH = """\
if torch.cuda.device_count() < 2:
    raise RuntimeError("NCCL needs a GPU for each of the two ranks")
torch.cuda.set_device(rank)
"""
TORCH_GROUPS = {
    "cpu": _TORCH_GROUP.replace("BACKEND", "gloo") + _IN_PLACE,
    "cuda": _A_GPU_EACH + _TORCH_GROUP.replace("BACKEND", "nccl") + _IN_PLACE,
}

_PADDLE_GROUP = """\
import paddle.distributed as dist
master = os.environ["MASTER_ADDR"] + ":" + os.environ["MASTER_PORT"]
os.environ.update(PADDLE_DISTRI_BACKEND="gloo", PADDLE_TRAINER_ID=str(rank), PADDLE_TRAINERS_NUM="2")
os.environ.update(PADDLE_CURRENT_ENDPOINT=master, PADDLE_TRAINER_ENDPOINTS=master + "," + master)
dist.init_parallel_env()
"""
PADDLE_GROUPS = {"cpu": _PADDLE_GROUP + _IN_PLACE}


def collective_rows(zeros_like: str, product: str, all_to_all: str) -> dict[str, Row]:
    def reducing(start: str) -> Row:
        return lambda given: (
            f"{start}, op=dist.ReduceOp.{product if given.op == 'prod' else given.op.upper()})"
        )

    def room(like: str) -> str:
        return zeros_like.replace("LIKE", like)

    share, on_source = room("{arrays}[0]"), "{arrays} if rank == {src} else None"
    return {
        "dist_scatter": f"in_place(dist.scatter, {share}, {on_source}, src={{src}})",
        "all_to_all": f"in_place(dist.{all_to_all}, [{room('t')} for t in {{arrays}}], {{arrays}})",
        "all_gather": f"in_place(dist.all_gather, [{room('{x}')} for _ in range(2)], {{x}})",
        "all_reduce": reducing("in_place(dist.all_reduce, {x}"),
        "reduce": reducing("in_place(dist.reduce, {x}, dst={dst}"),
        "broadcast": "in_place(dist.broadcast, {x}, src={src})",
        "reduce_scatter": reducing(f"in_place(dist.reduce_scatter, {share}, {{arrays}}"),
    }


def body(row: Row, op: Op, case: Case) -> str:
    """Of a function that every rank calls with all ranks' tensors. It returns what `case` judges."""
    parameter, names = op.required[0], list(case.tensors)
    count = len(names) // RANKS
    shares = [", ".join(names[start : start + count]) for start in range(0, len(names), count)]
    shares = [f"[{share}]" for share in shares] if parameter == "arrays" else shares
    expression = translate(row, op, replace(case, tensors={parameter: case.first}))
    lines = [f"{parameter} = [{', '.join(shares)}][rank]"]
    item = place(case.options[OUTPUT])[1]
    if item is None or case.invalid:
        lines.append(f"return {expression}")
    else:
        lines += [
            f"outputs = {expression}",
            f"if not isinstance(outputs, (tuple, list)) or len(outputs) != {RANKS}:",
            f"    raise TypeError('the result is no list of {RANKS} tensors')",
            f"return outputs[{item}]",
        ]
    return "\n    ".join(lines)
