"""Tensors for an op's operands."""

import math
import zlib
from collections.abc import Mapping

import torch

from harness.ops.op import Operand

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

Arguments = Mapping[str, Operand | int | float]
Tensors = dict[str, torch.Tensor]


def random_inputs(arguments: Arguments, case_id: str, device: torch.device) -> Tensors:
    """Seeded by the case, so both sides get the same. Zeros or integers would run too fast."""
    generator = torch.Generator(device).manual_seed(zlib.crc32(case_id.encode()))
    return {
        name: torch.randn(operand.shape, generator=generator, device=device).to(
            DTYPES[operand.dtype]
        )
        for name, operand in arguments.items()
        if isinstance(operand, Operand) and not operand.output
    }


def lay_out(arguments: Arguments, inputs: Tensors, device: torch.device) -> Tensors:
    """Fresh buffers for a kernel. Outputs start as NaN, which shows any element left unwritten."""
    tensors = {}
    for name, operand in arguments.items():
        if isinstance(operand, Operand):
            tensor = _allocate(operand, device)
            tensors[name] = tensor.fill_(math.nan) if operand.output else tensor.copy_(inputs[name])
    return tensors


def _allocate(operand: Operand, device: torch.device) -> torch.Tensor:
    *batch, rows, columns = operand.shape
    shape = (*batch, columns, rows) if operand.transposed else operand.shape
    tensor = torch.empty(shape, dtype=DTYPES[operand.dtype], device=device)
    return tensor.mT if operand.transposed else tensor
