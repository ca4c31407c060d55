"""What a step of GitHub Actions is told, and what it tells."""

import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from harness.errors import InputError


def variable(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise InputError(f"{name} is not set. This is for a step of GitHub Actions.")
    return value


def set_outputs(values: Mapping[str, object]) -> None:
    """Each as JSON, which has no line break to forge another with. A word stays a word."""
    for name, value in values.items():
        is_word = isinstance(value, str) and value.isalnum()
        _append(
            "GITHUB_OUTPUT", f"{name}={value if is_word else msgspec.json.encode(value).decode()}"
        )


def add_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


def _append(name: str, text: str) -> None:
    with Path(variable(name)).open("a", encoding="utf-8") as file:
        file.write(f"{text}\n")
