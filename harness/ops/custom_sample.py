"""Runs a custom op's file for one case. Any mistake in the file is raised as a ValueError."""

import contextlib
import functools
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from harness.ops.calling import by_name, last_line, load_file, wanted_by
from harness.ops.case import Case, Data, OpArgument, Operand, Tensors
from harness.ops.distributions import DISTRIBUTIONS
from harness.ops.dtypes import FORMATS, Storage
from harness.system.text import one_line

_load = functools.cache(load_file)


class _Redrawing(TorchFunctionMode):
    """Gives torch.randn another distribution. What the op makes of its values stays as it is."""

    def __init__(self, data: Data) -> None:
        super().__init__()
        self._reshape = DISTRIBUTIONS[data]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func not in (torch.randn, torch.randn_like):
            return result
        return self._reshape(result.float(), None).to(result.dtype)


class Sample:
    """The inputs of one case, and the outputs that the op's reference gives for them."""

    def __init__(
        self, file: Path, case: Case, parameters: Mapping[str, Any], device: torch.device
    ) -> None:
        self._file, self._outputs, self._device = file, case.outputs, device
        with self._running_user_code():
            self._module = _load(file)
            torch.manual_seed(zlib.crc32(f"{case.seed_of_inputs} {parameters}".encode()))
            offered = {"dtype": getattr(torch, FORMATS[case.dtype].torch_name), **parameters}
            with _Redrawing(case.data) if case.data != "normal" else contextlib.nullcontext():
                self._given = _call(self._module.inputs, offered)
        if not isinstance(self._given, dict):
            raise ValueError("inputs() must return a dict of the kernel's arguments")
        if shared := self._given.keys() & set(case.outputs):
            raise ValueError(f"{min(shared)} is an output, and inputs() must not return it")
        self.tensors = {
            name: value.detach().to(device)
            for name, value in self._given.items()
            if isinstance(value, Tensor)
        }
        self.arguments = {name: _argument(name, value) for name, value in self._given.items()}
        plain = self._reference({name: tensor.clone() for name, tensor in self.tensors.items()})
        self.arguments |= {name: _output(name, tensor) for name, tensor in plain.items()}
        self.plain = {  # fp32 would round a large integer.
            name: tensor.float() if tensor.is_floating_point() else tensor.double()
            for name, tensor in plain.items()
        }
        self.longest_dimension = max(n for t in self.tensors.values() for n in (1, *t.shape))

    def exact(self) -> Tensors:
        widened = {
            name: tensor.double() if tensor.is_floating_point() else tensor.clone()
            for name, tensor in self.tensors.items()
        }
        return {name: tensor.double() for name, tensor in self._reference(widened).items()}

    def _reference(self, tensors: Tensors) -> Tensors:
        if not tensors:
            raise ValueError("inputs() returns no tensor")
        with self._running_user_code():
            returned = _call(self._module.reference, self._given | tensors)
        found = by_name(returned, self._outputs)
        if missing := [name for name in self._outputs if not isinstance(found.get(name), Tensor)]:
            raise ValueError(f"reference() must return a tensor for the output {missing[0]}")
        if extra := found.keys() - set(self._outputs):
            raise ValueError(f"reference() returns {min(extra)}, which is not among OUTPUTS")
        return found

    @contextlib.contextmanager
    def _running_user_code(self) -> Iterator[None]:
        try:
            with self._device:
                yield
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except (Exception, SystemExit) as error:
            line = last_line(error, str(self._file))
            place = f"line {line} of the op's file" if line else "the op's file"
            message = f"{place}: {type(error).__name__}: {error}"
            if isinstance(error, ModuleNotFoundError):
                message += ". An op cannot import what your build makes. Import it in `entry`"
            raise ValueError(one_line(message)) from None


def _call(function: Any, offered: Mapping[str, Any]) -> Any:
    return function(**{name: offered[name] for name in wanted_by(function, offered)})


def _argument(name: str, value: object) -> OpArgument:
    if isinstance(value, Tensor):
        outermost_first = sorted(range(value.dim()), key=value.stride().__getitem__, reverse=True)
        order = () if value.is_contiguous() else tuple(outermost_first)
        return Operand(tuple(value.shape), _storage(name, value), order=order)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    kind = type(value).__name__
    raise ValueError(f"{name} is a {kind}. An input is a tensor, a number, a string or None")


def _output(name: str, tensor: Tensor) -> Operand:
    if not tensor.dim():
        raise ValueError(f"the output {name} must have a dimension, and not be a scalar")
    return Operand(tuple(tensor.shape), _storage(name, tensor), output=True)


def _storage(name: str, tensor: Tensor) -> Storage:
    if not tensor.numel() or tensor.dim() > 6:
        raise ValueError(f"{name} must have at least one element and at most 6 dimensions")
    for storage, form in FORMATS.items():
        if tensor.dtype == getattr(torch, form.torch_name):
            return storage
    raise ValueError(f"{name} has the type {tensor.dtype}, which cannot be passed to a kernel")
