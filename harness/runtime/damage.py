"""Describes where a mask is set. The pattern of the wrong elements often points to the bug."""

from itertools import pairwise

import torch
from torch import Tensor

_MOST_RUNS = 3
_MAP_CELLS = 32  # In each direction.
_CHUNK = 1 << 26  # Masks are summed in chunks, because a sum makes an int64 copy.


def count(mask: Tensor) -> int:
    return sum([int(chunk.sum()) for chunk in torch.split(mask.flatten(), _CHUNK)])


def first(mask: Tensor) -> tuple[int, ...]:
    if not mask.dim():
        return ()
    index = _indices(_marks(mask, 0))[0]
    return index, *first(mask[index])


def region(mask: Tensor) -> str:
    """Returns slices: "[128:256, :]" is a band of rows, and "[:, 7::8]" every eighth column."""
    marks = [_marks(mask, dim) for dim in range(mask.dim())]  # All first, to wait only once.
    slices = (_slices(_indices(each), len(each)) for each in marks)
    return f"[{', '.join(slices)}]"


def sketch(mask: Tensor) -> tuple[str, ...]:
    """Draws a small map, with # where any element is set. The last dimension runs across."""
    cells = _in_bands(_in_bands(mask.reshape(-1, mask.shape[-1])).T).T
    return tuple("".join(".#"[cell] for cell in row) for row in cells.tolist())


def _in_bands(cells: Tensor) -> Tensor:
    """Merges rows into bands. The first bands take one row more, if the rows do not divide."""
    if len(cells) <= _MAP_CELLS:
        return cells
    (rows, longer), width = divmod(len(cells), _MAP_CELLS), cells.shape[1]
    top, rest = cells.tensor_split([longer * (rows + 1)])
    bands = top.view(longer, rows + 1, width), rest.view(-1, rows, width)
    return torch.cat([each.any(1) for each in bands])


def _marks(mask: Tensor, dim: int) -> Tensor:
    others = tuple(other for other in range(mask.dim()) if other != dim)
    return mask.any(others) if others else mask


def _indices(marks: Tensor) -> list[int]:
    return marks.cpu().nonzero().flatten().tolist()


def _slices(indices: list[int], size: int) -> str:
    start, last = indices[0], indices[-1]
    if len(indices) == size > 1:
        return ":"
    steps = {after - before for before, after in pairwise(indices)}
    if len(indices) > _MOST_RUNS and len(steps) == 1 and (step := min(steps)) > 1:
        return f"{start}:{'' if last + step >= size else last + 1}:{step}"
    members = set(indices)
    starts = [index for index in indices if index - 1 not in members]
    ends = [index + 1 for index in indices if index + 1 not in members]
    if len(starts) > _MOST_RUNS:
        return f"some of {start}:{last + 1}"
    runs = zip(starts, ends, strict=True)
    return " and ".join(f"{low}:{high}" if high > low + 1 else str(low) for low, high in runs)
