"""Has FlashAttention-4's own interface choose and compile its kernels, for a typical problem."""

import contextlib
import importlib
import os
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

# Only flash_attn/cute is wanted. The package around it may need FlashAttention-2's extension, and
# an installed FlashAttention-2 would hide the pin.
_folder = next(folder for folder in sys.path if folder.endswith("/flash_attn/cute"))
sys.path.remove(_folder)
sys.modules["flash_attn"] = _package = types.ModuleType("flash_attn")
_package.__path__ = [str(Path(_folder).parent)]

interface = importlib.import_module("flash_attn.cute.interface")

BATCH, TOKENS, HEADS = 4, 4096, 8
_MULTIPROCESSORS = {"sm90": 132, "sm100": 148}


@contextlib.contextmanager
def compiling(target: str, *functions: Any) -> Iterator[list[Any]]:
    """Yields a list, and afterwards adds the kernel that each of these functions has compiled."""
    os.environ["FLASH_ATTENTION_ARCH"] = target
    os.environ["FLASH_ATTENTION_NUM_SMS"] = str(_MULTIPROCESSORS[target])
    for function in functions:
        function.compile_cache = {}
    with FakeTensorMode():
        yield (kernels := [])
    for function in functions:
        [kernel] = function.compile_cache.values()
        kernels.append(kernel)


def empty(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="cuda")


def require_aligned(*tensors: Any) -> None:
    """The interface would copy such a tensor."""
    addresses = 0
    for tensor in tensors:
        for offset in (tensor.data_ptr(), *(2 * step for step in tensor.stride()[:-1])):
            addresses |= offset
    if addresses % 16:
        raise NotImplementedError("rows must be aligned to 16 bytes")
