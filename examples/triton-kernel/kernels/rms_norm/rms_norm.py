import torch

# A list stands for each of its values.
CASES = [{"dtype": ["fp16", "fp32"], "rows": [1, 37], "columns": [8, 1000, 1024, 4099]}]
TIMED = [{"dtype": "fp16", "rows": [16384, 65536], "columns": [4096, 8192]}]
TIMED_ON_CPU = []  # The interpreter's speed says nothing.


def inputs(rows, columns, dtype):
    x, weight = torch.randn(rows, columns, dtype=dtype), torch.randn(columns, dtype=dtype)
    return {"x": x, "weight": weight, "eps": 1e-5}


def reference(x, weight, eps):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight
