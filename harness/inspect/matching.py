"""Pairs base's device kernels with head's, whatever a bump did to their names. Pure."""

import itertools
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from harness.inspect.code import DeviceKernel
from harness.inspect.names import function_of

_SAME_NAME = 0.25  # Outweighs the small differences between a template's variants.
_ALIKE = 0.6  # How much of their code two functions of different names must share.

K = TypeVar("K", bound=Hashable)


class Match(NamedTuple):
    base: DeviceKernel | None
    head: DeviceKernel | None


def match(base: Sequence[DeviceKernel], head: Sequence[DeviceKernel]) -> list[Match]:
    """Code counts for more than a name, since reordered arguments can swap two kernels' names.

    In head's order, with the lost ones last.
    """
    old, new, partners = dict(enumerate(base)), dict(enumerate(head)), dict[int, DeviceKernel]()

    def pair(candidates: Sequence[tuple[int, int]]) -> None:
        for i, j in candidates:
            if i in old and j in new:
                partners[j] = old.pop(i)
                del new[j]

    twins = [(i, j) for i, j in itertools.product(old, new) if old[i].is_identical_to(new[j])]
    pair(sorted(twins, key=lambda both: base[both[0]].name != head[both[1]].name))

    traits = {kernel.name: _traits(kernel.name) for kernel in (*old.values(), *new.values())}
    scores = {}
    for (i, one), (j, other) in itertools.product(old.items(), new.items()):
        (function, words), (other_function, other_words) = traits[one.name], traits[other.name]
        code = _overlap(one.opcodes, other.opcodes)
        if function == other_function or code >= _ALIKE or len(old) == len(new) == 1:
            name = _overlap(words, other_words) + _SAME_NAME * (one.name == other.name)
            scores[i, j] = function == other_function, name + code
    pair(sorted(scores, key=scores.__getitem__, reverse=True))

    matches = [Match(partners.get(j), kernel) for j, kernel in enumerate(head)]
    return matches + [Match(kernel, None) for kernel in old.values()]


def _traits(name: str) -> tuple[str, Counter[Hashable]]:
    """Single words survive a new order, and pairs of them tell the orders apart."""
    words = re.findall(r"\w+", name)
    return function_of(name), Counter([*words, *itertools.pairwise(words)])


def _overlap(one: Mapping[K, int], other: Mapping[K, int]) -> float:
    common = sum(min(number, other.get(key, 0)) for key, number in one.items())
    return 2 * common / max(1, sum(one.values()) + sum(other.values()))
