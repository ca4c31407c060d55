"""Which cases a kernel instance takes: some values of each axis, and some features."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec

from harness.ops import ids
from harness.ops.case import Axes, Case
from harness.ops.ids import fields_of

Takes = dict[str, tuple[str | int | bool, ...]]

MAX_COMBINATIONS = 256


def value_types(op: type[Case]) -> dict[str, Any]:
    """For each key of `takes`, the type of its values."""
    return {name: fields_of(op)[name].type for name in op.axes} | {"features": Literal[op.features]}


def check_takes(op: type[Case], takes: Takes) -> None:
    """Raises ValueError unless cases can be made from `takes`."""
    for name, kind in value_types(op).items():
        if name in op.axes and fields_of(op)[name].required and not takes.get(name):
            raise ValueError(f"needs `takes: {{{name}: ...}}`")
        for value in takes.get(name, ()):
            msgspec.convert(value, kind)
    if math.prod(map(len, _choices(op, takes))) > MAX_COMBINATIONS:
        raise ValueError(f"takes more than the limit of {MAX_COMBINATIONS} combinations")
    if why := next(filter(None, map(op.why_impossible, combinations(op, takes))), None):
        raise ValueError(f"takes an impossible combination: {why}")


def combinations(op: type[Case], takes: Takes) -> Iterator[Axes]:
    for values in itertools.product(*_choices(op, takes)):
        yield dict(zip(op.axes, values, strict=True))


def accepts(takes: Takes, case: Case) -> bool:
    return not why_not(takes, case)


def why_not(takes: Takes, case: Case) -> str | None:
    for name, values in zip(case.axes, _choices(type(case), takes), strict=True):
        if (value := getattr(case, name)) not in values:
            return f"its {name} is {value}, and `takes` has {', '.join(map(str, values))}".lower()
    lacking = case.needs() - set(takes.get("features", ()))
    return f"it needs the feature {min(lacking)}" if lacking else None


def complete(op: type[Case], takes: Takes, given: Mapping[str, Any]) -> list[Case]:
    """Returns a case with the `given` fields for each combination of the other axes in `takes`.

    The instance may still not accept these cases. Raises ValueError if none is a valid case.
    """
    defaults: dict[str, Any] = {name: 1 for name in ("batch", "heads") if name in fields_of(op)}
    cases, flaws = [], []
    for choice in combinations(op, takes):
        try:
            case = msgspec.convert({**defaults, **choice, **given}, op)
        except msgspec.ValidationError as error:
            problem = str(error).replace("Object missing required field", "it lacks")
            raise ValueError(problem.replace("`$.", "`")) from None
        if why_invalid := case.why_invalid():
            flaws.append(why_invalid)
        else:
            cases.append(case)
    if not cases:
        raise ValueError(flaws[0])
    return list(dict.fromkeys(cases))


def named(op: type[Case], takes: Takes, text: str) -> list[Case]:
    """Returns the case of an id. An id without a dtype gives its shape on all axes of `takes`."""
    given = ids.read(op, text)
    if "dtype" in given:
        axes = (field for name, field in fields_of(op).items() if name in op.axes)
        given = {field.name: field.default for field in axes if not field.required} | given
    return complete(op, takes, given)


def _choices(op: type[Case], takes: Takes) -> list[tuple[Any, ...]]:
    return [takes.get(name, (fields_of(op)[name].default,)) for name in op.axes]
