"""A pin that moved, and that no build used, has not been checked. Pure."""

from collections.abc import Iterator, Mapping, Sequence

from harness.results.checks import Check, Result

_USING_STAGES = "build", "suite", "test"


def unused_pins(users: Mapping[str, Sequence[str]], results: Sequence[Result]) -> Iterator[Result]:
    """`users` has the pins that must be used, each with the labels of the units that may do so."""
    for pin, labels in users.items():
        theirs = [
            result
            for result in results
            if result.check.stage in _USING_STAGES
            and result.check.side in ("head", None)
            and result.check.where in labels
        ]
        # Whatever did not build or run may have used it, and blocks by itself.
        if any(
            r.status in ("failed", "incomplete") or pin in r.figures.get("pins", ()) for r in theirs
        ):
            continue
        what = "read a source file of it" if labels else "uses it"
        message = (
            f"{pin} moved, and no build of this run {what}. Check a kernel or a target that does. "
            f"If {pin} is only to be verified, give it `verify_only: true`"
        )
        yield Result(Check("build", side="head", pin=pin), "incomplete", "unused-pin", message)
