"""A traced tensor describes the same memory as torch's would."""

import itertools

import pytest

from harness.build.aot.request import GlueError
from harness.build.aot.symbols import Symbol, Trace, example_of
from harness.build.aot.tensors import SymbolicTensor
from harness.runtime.protocol import Buffer

torch = pytest.importorskip("torch")

LAYOUTS = [
    ((2, 3, 4), (12, 4, 1)),
    ((2, 3, 4), (24, 8, 1)),  # Padded rows, which can still be merged.
    ((2, 3, 4), (40, 4, 1)),
    ((2, 1, 4), (40, 7, 1)),
]
OPERATIONS = [
    *(lambda x, size=size: x.view(size) for size in [(-1,), (-1, 4), (2, -1), (2, -1, 2, 1, 2)]),
    lambda x: x.T,
    lambda x: x.mT,
    lambda x: x.flatten(0, 1),
    lambda x: x.flatten(1),
    lambda x: x.unsqueeze(-1),
    lambda x: x.unsqueeze(1),
    lambda x: x[-1],
    lambda x: x[None, :, 0, 1:],
    lambda x: x[..., -3:99],
    lambda x: x[:, :, : x.shape[2] // 2],
    lambda x: list(x)[-1],
]


def traced(shape, strides):
    buffer = Buffer("fp32", shape, strides, 0, 400)
    return SymbolicTensor.of_argument(Trace(specialises=False), "x", buffer, ())


def described(tensor, start):
    """The stride of a dimension of size 1 has no effect."""
    shape, strides = (list(map(example_of, each)) for each in (tensor.shape, tensor.stride()))
    steps = [stride for size, stride in zip(shape, strides, strict=True) if size > 1]
    return shape, steps, example_of(tensor.data_ptr()) - start


@pytest.mark.filterwarnings("ignore:The use of `x.T`")
def test_views_are_torchs():
    refusals = 0
    for layout, operation in itertools.product(LAYOUTS, OPERATIONS):
        real = torch.empty(100).as_strided(*layout)
        try:
            expected = operation(real)
        except RuntimeError:
            expected = torch.empty(1)
        if expected.untyped_storage().data_ptr() == real.data_ptr():
            assert described(operation(traced(*layout)), 0) == described(expected, real.data_ptr())
        else:
            refusals += 1
            with pytest.raises(NotImplementedError):
                operation(traced(*layout))
    assert 5 < refusals < 15


def test_view_keeps_the_number_of_elements():
    with pytest.raises(GlueError, match="cannot get the shape"):
        traced(*LAYOUTS[0]).view(5, 7)


def test_new_tensors_follow_each_other_in_the_workspace():
    x = traced(*LAYOUTS[1])
    first, second = torch.zeros_like(x, dtype=torch.float16), torch.empty_like(x)
    assert isinstance(first, torch.Tensor)
    assert [example_of(each.data_ptr()) for each in (first, second)] == [0, 512]
    assert isinstance(first.numel(), Symbol)
    assert len(x.data_ptr().trace.steps) == 1
