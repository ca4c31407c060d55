"""Finds the waivers that cover a test, without trying each waiver on each test. Pure."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from unicodedata import normalize

from harness.config.waiver_file import SuiteWaiver

_PIECE = 4  # Characters.


class WaiverIndex:
    """Each pattern is filed under a piece of its fixed text, which any id that it matches has."""

    def __init__(self, waivers: Iterable[SuiteWaiver]) -> None:
        pieces = {waiver: _fixed_pieces(waiver.test) for waiver in waivers}
        uses = Counter(piece for each in pieces.values() for piece in each)
        self._by_piece = defaultdict[str, list[SuiteWaiver]](list)
        for waiver, own in pieces.items():
            rarest = min(sorted(own), key=uses.__getitem__, default="")
            self._by_piece[rarest].append(waiver)

    def covering(self, code: str, test: str) -> set[SuiteWaiver]:
        if not self._by_piece:
            return set()
        pieces = self._by_piece.keys() & {"", *_pieces(normalize("NFC", test))}
        candidates = (waiver for piece in pieces for waiver in self._by_piece[piece])
        return {waiver for waiver in candidates if waiver.covers(code, test)}


def _fixed_pieces(pattern: str) -> set[str]:
    fixed = re.split(r"[*?]", normalize("NFC", pattern))
    return {piece for text in fixed for piece in _pieces(text)}


def _pieces(text: str) -> list[str]:
    return [text[start : start + _PIECE] for start in range(len(text) - _PIECE + 1)]
