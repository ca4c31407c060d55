import torch
import triton
import triton.language as tl


@triton.jit
def _rms_norm(x, weight, y, columns, eps, block: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    at = tl.arange(0, block)
    inside = at < columns
    values = tl.load(x + row * columns + at, inside, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / columns + eps)
    scaled = values * scale * tl.load(weight + at, inside).to(tl.float32)
    tl.store(y + row * columns + at, scaled, inside)


def rms_norm(x, weight, eps):
    rows, columns = x.shape
    y, block = torch.empty_like(x), triton.next_power_of_2(columns)
    _rms_norm[(rows,)](x, weight, y, columns, eps, block, num_warps=8)
    return y
