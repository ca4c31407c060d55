"""Pairs base's device kernels with head's, even if a bump renamed them. Pure."""

import itertools
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from harness.platforms.code import DeviceKernel
from harness.platforms.names import classes_of, function_of

_ALIKE = 0.6  # How much of their code two functions of different names must share.

K = TypeVar("K", bound=Hashable)


class Match(NamedTuple):
    base: DeviceKernel | None
    head: DeviceKernel | None
    is_sure: bool = False  # Whether the two are certainly the same kernel.


def match(base: Sequence[DeviceKernel], head: Sequence[DeviceKernel]) -> list[Match]:
    """Returns the pairs in head's order, followed by the kernels that only base has.

    Identical code counts for more than a name, because reordering template arguments swaps names.
    """
    old, new, partners = dict(enumerate(base)), dict(enumerate(head)), dict[int, DeviceKernel]()

    def pair(candidates: Sequence[tuple[int, int]]) -> None:
        for i, j in candidates:
            if i in old and j in new:
                partners[j] = old.pop(i)
                del new[j]

    # Where several files have a kernel of one name, the file tells which is which.
    repeated = repeated_names(base) | repeated_names(head)
    uses = Counter((k.file, k.name) for k in base) | Counter((k.file, k.name) for k in head)
    places = {
        (k.file, k.name): i
        for i, k in old.items()
        if k.name in repeated and uses[k.file, k.name] == 1
    }
    pair([(places[k.file, k.name], j) for j, k in new.items() if (k.file, k.name) in places])

    twins = [(i, j) for i, j in itertools.product(old, new) if old[i].is_identical_to(new[j])]
    pair([(i, j) for i, j in twins if base[i].name == head[j].name])
    # A kernel that kept its name but now equals its fallback's code is still paired by its name.
    old_twins, new_twins = {i for i, _ in twins}, {j for _, j in twins}
    changed = {k.name for i, k in old.items() if i not in old_twins} & {k.name for k in head}
    changed |= {k.name for j, k in new.items() if j not in new_twins} & {k.name for k in base}
    pair([(i, j) for i, j in twins if not changed & {base[i].name, head[j].name}])

    is_only_one = len(base) == len(head) == 1
    traits = {kernel.name: _traits(kernel.name) for kernel in (*old.values(), *new.values())}
    scores = {}
    for (i, one), (j, other) in itertools.product(old.items(), new.items()):
        (function, words), (other_function, other_words) = traits[one.name], traits[other.name]
        code = _overlap(one.opcodes, other.opcodes)
        if function == other_function or code >= _ALIKE or is_only_one:
            likeness = _overlap(words, other_words) + code
            scores[i, j] = one.name == other.name, function == other_function, likeness
    pair(sorted(scores, key=scores.__getitem__, reverse=True))

    matches = [
        Match(partners[j], kernel, is_only_one or _is_sure(partners[j], kernel))
        if j in partners
        else Match(None, kernel)
        for j, kernel in enumerate(head)
    ]
    return matches + [Match(kernel, None) for kernel in old.values()]


def repeated_names(kernels: Sequence[DeviceKernel]) -> set[str]:
    """Returns the names that several of the library's files have."""
    files = Counter(name for name, _ in {(kernel.name, kernel.file) for kernel in kernels})
    return {name for name, number in files.items() if number > 1}


def _is_sure(one: DeviceKernel, other: DeviceKernel) -> bool:
    """A template library may use one function name for every kernel, so compare the classes."""
    is_named_alike = classes_of(one.name) == classes_of(other.name)
    return is_named_alike or _overlap(one.opcodes, other.opcodes) >= _ALIKE


def _traits(name: str) -> tuple[str, Counter[Hashable]]:
    """Returns the function, and counts of the name's words and word pairs (which show order)."""
    words = re.findall(r"\w+", name)
    return function_of(name), Counter([*words, *itertools.pairwise(words)])


def _overlap(one: Mapping[K, int], other: Mapping[K, int]) -> float:
    common = sum(min(number, other.get(key, 0)) for key, number in one.items())
    return 2 * common / max(1, sum(one.values()) + sum(other.values()))
