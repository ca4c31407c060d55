"""The errors that a user can meet. `cli.main` turns them into a message and an exit code."""

import errno
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from harness.codes import Code

T = TypeVar("T")


class HarnessError(Exception):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class InputError(HarnessError):
    """Bad arguments, configuration or input."""

    def __init__(self, message: str, code: Code = Code.BAD_INPUT) -> None:
        super().__init__(code, message)


class UnavailableError(HarnessError):
    """This machine lacks something (network, disk, a compiler). The change is not at fault."""

    @classmethod
    def from_os(cls, error: OSError) -> "UnavailableError":
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        place = f": {error.filename}" if error.filename else ""
        return cls(
            Code.DISK_FULL if full else Code.SYSTEM_ERROR, f"{error.strerror or error}{place}"
        )


def ask_once(answers: dict[object, Any], key: object, ask: Callable[[], T]) -> T:
    """Remembers an UnavailableError too, since asking again could cost a download or a timeout."""
    if key not in answers:
        try:
            answers[key] = ask()
        except UnavailableError as error:
            answers[key] = error
    answer: T = answers[key]
    if isinstance(answer, UnavailableError):
        raise answer
    return answer


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Returns a sentence to follow "unknown X", which offers the nearest name or lists all."""
    import difflib  # Slow to import, and only bad input needs it.

    names = list(known)
    if close := difflib.get_close_matches(wrong.lower(), names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
