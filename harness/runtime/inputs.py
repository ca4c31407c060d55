"""A case's input tensors."""

import math
import zlib
from pathlib import Path

import torch

from harness.ops.case import Case, Tensors
from harness.ops.distributions import DISTRIBUTIONS
from harness.ops.dtypes import FORMATS, Storage
from harness.system.safetensors import read_index


def torch_dtype(dtype: Storage) -> torch.dtype:
    found: torch.dtype = getattr(torch, FORMATS[dtype].torch_name)
    return found


def make_inputs(case: Case, device: torch.device, saved_file: Path | None = None) -> Tensors:
    """Generates the inputs from the case's seed. Raises ValueError if `saved_file` does not fit."""
    shapes = [operand.shape for operand in case.operands.values()]
    generator = torch.Generator(device).manual_seed(
        zlib.crc32(f"{case.seed_of_inputs} {shapes}".encode())
    )
    saved = _load(saved_file) if saved_file else {}

    def draw(name: str) -> torch.Tensor:
        operand = case.operands[name]
        if operand.values:
            return torch.tensor(operand.values, dtype=torch.int32, device=device).view(
                operand.shape
            )
        if name in saved:
            values = _corner(saved[name], operand.shape, name).to(device)
        elif operand.between:
            exponents = torch.empty(operand.shape, device=device)
            values = exponents.uniform_(*map(math.log, operand.between), generator=generator).exp_()
        elif operand.dtype == "e2m1":  # It has only 16 values, and all are equally likely.
            values = torch.randint(256, operand.shape, generator=generator, device=device)
        else:
            values = torch.randn(operand.shape, generator=generator, device=device)
            if reshape := DISTRIBUTIONS.get(case.data):
                values = reshape(values, generator)
        return values.to(torch_dtype(operand.dtype))

    return case.inputs(draw)


def _load(path: Path) -> Tensors:
    index, content = read_index(path), memoryview(bytearray(path.read_bytes()))
    return {
        name: torch.frombuffer(content[start:end], dtype=torch.uint8)
        .clone()  # The data in the file may be unaligned.
        .view(getattr(torch, dtype))
        .view(shape)
        for name, (dtype, shape, start, end) in index.items()
    }


def _corner(saved: torch.Tensor, shape: tuple[int, ...], name: str) -> torch.Tensor:
    """Returns the start of each dimension, so that a shrunk case can use the saved tensor."""
    while saved.dim() > len(shape):
        saved = saved[0]
    corner = saved[tuple(map(slice, shape[: saved.dim()]))]
    if corner.shape != shape:
        has, needs = list(saved.shape), list(shape)
        raise ValueError(f"the saved tensor {name} has shape {has}, but the case needs {needs}")
    return corner
