import triton
import triton.language as tl


@triton.jit
def matmul(a, b, d, m, n, k, a_stride, b_stride, d_stride, tile: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(1).to(tl.int64) * tile + tl.arange(0, tile)[None, :]
    sums = tl.zeros((tile, tile), tl.float32)
    for start in range(0, k, tile):
        at = start + tl.arange(0, tile)
        left = tl.load(a + rows * a_stride + at[None, :], (rows < m) & (at[None, :] < k), 0)
        right = tl.load(b + columns * b_stride + at[:, None], (columns < n) & (at[:, None] < k), 0)
        sums = tl.dot(left, right, sums)
    tl.store(d + rows * d_stride + columns, sums, (rows < m) & (columns < n))


def gemm(a, b, d):
    (m, k), n = a.shape, b.shape[1]
    grid = triton.cdiv(m, 64), triton.cdiv(n, 64)
    matmul[grid](a, b, d, m, n, k, a.stride(0), b.stride(1), d.stride(0), tile=64)
