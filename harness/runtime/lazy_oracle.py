"""Avoids computing the reference again when a case that has passed its test is timed."""

import functools
from collections.abc import Callable

from harness.ops.case import Tensors
from harness.results.figures import Deviation
from harness.runtime.operands import differences
from harness.runtime.oracle import Oracle


class LazyOracle:
    """Assumes that outputs are right while all have the same bits. After that, asks the oracle."""

    def __init__(self, make_oracle: Callable[[], Oracle]) -> None:
        self._oracle = functools.cache(make_oracle)
        self.first: Tensors = {}
        self._all_agree = True

    def compare(self, outputs: Tensors) -> tuple[Deviation, ...]:
        first = self.first = self.first or outputs
        self._all_agree &= not any(differences(first[n], outputs[n]).any() for n in outputs)
        return () if self._all_agree else self._oracle().compare(outputs)

    def count_unlike(self, outputs: Tensors, others: Tensors) -> int:
        return self._oracle().count_unlike(outputs, others)
