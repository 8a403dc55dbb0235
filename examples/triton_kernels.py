"""Two sound Triton kernels, which need nothing but Triton:

opconform run examples/triton_kernels.py                  # in Triton's interpreter
opconform run examples/triton_kernels.py --device cuda
"""

import torch
import triton
import triton.language as tl

framework = "torch"
gradients = False
BLOCK = 32


@triton.jit(do_not_specialize=["rows", "columns"])
def column_sums_kernel(x, sums, rows, columns, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    tile = tl.load(x + row * columns + column[None, :], (row < rows) & (column[None, :] < columns), other=0)
    tl.atomic_add(sums + column, tl.sum(tile.to(tl.float32), 0), column < columns)


def column_sums(x):
    """Its atomics add in any order, so the last bits differ from call to call."""
    sums = x.new_zeros(x.shape[1], dtype=torch.float32)
    if x.numel():
        grid = tuple(triton.cdiv(length, BLOCK) for length in x.shape)
        column_sums_kernel[grid](x.contiguous(), sums, *x.shape, BLOCK)
    return sums.to(x.dtype)


@triton.jit(do_not_specialize=["m", "n", "k"])
def product_kernel(a, b, c, m, n, k, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        inner = start + tl.arange(0, BLOCK)
        left = tl.load(a + row * k + inner[None, :], (row < m) & (inner[None, :] < k), other=0)
        right = tl.load(b + inner[:, None] * n + column, (inner[:, None] < k) & (column < n), other=0)
        total += tl.dot(left, right)
    tl.store(c + row * n + column, total, (row < m) & (column < n))


def product(a, b):
    """Left to itself, `tl.dot` would round float32 to TF32 on a GPU."""
    c = a.new_zeros(a.shape[0], b.shape[1])
    if a.numel() and b.numel():
        grid = tuple(triton.cdiv(length, BLOCK) for length in c.shape)
        product_kernel[grid](a.contiguous(), b.contiguous(), c, *c.shape, a.shape[1], BLOCK)
    return c


DTYPES = ["float32", "float16", "bfloat16"]
operators = {
    "column_sums": {
        "function": column_sums,
        "reference": lambda x: x.sum(0),
        "inputs": {"x": "(n, d)"},
        "dtypes": DTYPES,
    },
    "product": {
        "function": product,
        "reference": lambda a, b: a @ b,
        "inputs": {"a": "(m, k)", "b": "(k, n)"},
        "dtypes": DTYPES,
    },
}
