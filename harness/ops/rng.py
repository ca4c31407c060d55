"""Seeded choices of sizes, with most of them at the edges of a kernel's tiles."""

import random
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from harness.system.capacity import round_up

T = TypeVar("T")

_DEEPEST_PIPELINE = 8  # In tiles.


class Rng:
    """Uses only `random()`, the one method that gives the same numbers in every Python version."""

    def __init__(
        self, seed: str, tile: Mapping[str, int], multiple: Mapping[str, int], has: Collection[str]
    ) -> None:
        self._random = random.Random(seed).random
        self.tile, self.multiple, self._has = tile, multiple, has

    def chance(self, share: float) -> bool:
        return self._random() < share

    def uses(self, feature: str, share: float) -> bool:
        return feature in self._has and self.chance(share)

    def between(self, low: int, high: int) -> int:
        return low + int(self._random() * (high - low + 1))

    def pick(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self._random())

    def size(self, name: str) -> int:
        """One size in fifty ignores `multiple`. The kernel must refuse it or get it right."""
        tile, step = self.tile[name], self.multiple[name] if self.chance(0.98) else 1
        whole = tile * (self.between(1, 4) if self.chance(0.85) else self.between(5, 24))
        tiny, anywhere = step * self.between(1, 3), self.between(1, whole)
        size = self.pick((tiny, whole, whole, whole - step, whole + step, anywhere, anywhere))
        return max(step, size - size % step)

    def lengths(self, name: str, count: int) -> tuple[int, ...]:
        return tuple(0 if self.uses("empty", 0.15) else self.size(name) for _ in range(count))

    def depths(self, name: str) -> Iterator[int]:
        tile, step = self.tile[name], self.multiple[name]
        for tiles in range(1, _DEEPEST_PIPELINE + 1):
            whole = tiles * tile
            yield from (depth for depth in (whole - step, whole, whole + step) if depth > 0)

    def ragged(self, name: str) -> int:
        """A little over one tile."""
        return self.tile[name] + self.multiple[name]

    def at_least(self, name: str, size: int) -> int:
        """The next size that the kernel's `multiple` allows."""
        return round_up(size, self.multiple[name])
