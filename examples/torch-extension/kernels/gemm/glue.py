import fastmm


def gemm(a, b):
    return fastmm.linear(a, b.T)  # b is column-major, so this copies nothing.
