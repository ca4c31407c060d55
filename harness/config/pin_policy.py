"""The keys of a pin's file that say which values it may take."""

import datetime
import re
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Struct

from harness.config.document import Verbatim
from harness.config.values import Ref, matching

Block = Literal[
    "url-changed",
    "floating",
    "moved-tag",
    "stale-checksum",
    "unmerged",
    "orphaned",
    "yanked",
    "downgrade",
    "licence-changed",
]


def _date(text: str) -> datetime.date:
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text.strip()):
            return datetime.date.fromisoformat(text.strip())
    except ValueError:
        pass
    raise ValueError(f"'{text}' is not a date. Write it as YYYY-MM-DD")


def _reason(text: str) -> str:
    if not text.strip():
        raise ValueError("say why, for whoever finds the waiver later")
    return " ".join(text.split())


if TYPE_CHECKING:
    Date = datetime.date
else:
    Date = Annotated[Verbatim, _date]


class Waiver(Struct, frozen=True):
    code: Block
    reason: Annotated[Verbatim, _reason]
    expires: Date  # The last day on which it holds, in UTC.
    revision: Ref | None = None  # Without it, any value of the pin.


class Policy(Struct, frozen=True, kw_only=True):
    track: Ref | None = None  # Default: the upstream's default branch.
    follow: Literal["branch", "releases"] | None = None  # Default: releases, if it names a tag.
    tags: Annotated[Verbatim, matching(r"[\w./+*?\[\]-]{1,100}", "a tag pattern")] | None = None
    licence: Literal["show", "block"] = "show"
    waivers: tuple[Waiver, ...] = ()
