"""A paged KV cache: which page holds which keys."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.ops.case import Operand
from harness.ops.rng import Rng

if TYPE_CHECKING:
    from torch import Tensor

_UNUSED_PAGES = 3
# Fills the rest of a last page. Kernels may load a whole page and give these rows a weight of 0,
# so the value is finite. It is large enough to show if a row gets any other weight.
_STALE = 256


class Pages:
    def __init__(self, lengths: Sequence[int], page_size: int, seed: int) -> None:
        self._lengths, self._page_size = tuple(lengths), page_size
        needed = [math.ceil(length / page_size) for length in lengths]
        self.count, self._width = sum(needed) + _UNUSED_PAGES, max(needed)
        # Page 0 stays unused, since that is where a forgotten or a zeroed table leads.
        free = Rng(f"{seed} {lengths}", {}, {}, ()).shuffled(range(1, self.count))
        self._table = list[int]()
        for pages in needed:
            self._table += [free.pop() for _ in range(pages)] + [0] * (self._width - pages)

    @property
    def table(self) -> Operand:
        shape = len(self._lengths), self._width
        return Operand(shape, "int32", packed=True, values=tuple(self._table))

    @property
    def lengths(self) -> Operand:
        return Operand((len(self._lengths),), "int32", packed=True, values=self._lengths)

    def gather(self, cache: "Tensor") -> "Tensor":
        """Returns the keys of all sequences in order, as [keys, heads, head_dim]."""
        rows, is_key = self._rows(cache)
        return cache.flatten(0, 1)[rows[is_key]]

    def poisoned(self, cache: "Tensor") -> "Tensor":
        rows, is_key = self._rows(cache)
        values = cache.float().flatten(0, 1)
        result = values.new_full(values.shape, math.nan)
        result[rows[rows >= self._page_size]] = _STALE
        result[rows[is_key]] = values[rows[is_key]]
        return result.view(cache.shape).to(cache.dtype)

    def _rows(self, cache: "Tensor") -> tuple["Tensor", "Tensor"]:
        """For each sequence and place in its table: the cache's row, and whether it has a key."""
        import torch  # Slow to import, and listing cases does not need it.

        table = torch.tensor(self._table, device=cache.device).view(-1, self._width)
        places = torch.arange(self._width * self._page_size, device=cache.device)
        rows = table[:, places // self._page_size] * self._page_size + places % self._page_size
        return rows, places < torch.tensor(self._lengths, device=cache.device)[:, None]
