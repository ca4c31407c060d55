"""What the keys of config files are annotated with. Unlike `document`, it needs no YAML parser."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NewType

if TYPE_CHECKING:
    Verbatim = str
else:
    Verbatim = NewType("Verbatim", str)  # Any scalar, as it was typed.

Validator = Callable[[Any], Any]  # In Annotated[T, check]: tidies a value, or raises ValueError.
KeyPath = tuple[str | int, ...]
