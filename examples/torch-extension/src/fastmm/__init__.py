from importlib.util import find_spec

import torch

torch.ops.load_library(find_spec("fastmm._ops").origin)


def linear(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """x @ weight.T, in fp16 on a GPU and in fp32 on the CPU."""
    y = x.new_empty(x.shape[0], weight.shape[0])
    torch.ops.fastmm.linear(x.contiguous(), weight.contiguous(), y)
    return y
