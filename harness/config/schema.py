"""JSON schemas for editors, from the same types that the files are read into."""

import types
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from yaml.nodes import Node

from harness.config.annotations import Verbatim
from harness.config.document import FORMAT
from harness.config.kernel_file import KernelFile
from harness.config.pin_file import PinKeys
from harness.config.settings import Settings
from harness.ops import OPS
from harness.ops.takes import value_types

Schema = dict[str, Any]

FILES: dict[str, type[msgspec.Struct]] = {"harness": Settings, "pin": PinKeys, "kernel": KernelFile}
_SCALARS: dict[Any, str | list[str]] = {
    Verbatim: ["string", "number", "boolean"],
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
}


def schema_of(name: str) -> Schema:
    schema = _of(FILES[name])
    schema["properties"]["format"] = {"const": FORMAT}
    if name == "kernel":
        custom_op = {"type": "string", "pattern": r"\.py$"}
        schema["properties"]["op"] = {"anyOf": [{"enum": list(OPS)}, custom_op]}
        instance = schema["properties"]["instances"]["additionalProperties"]
        schema["properties"]["takes"] = instance["properties"]["takes"] = _takes()
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}


def _of(shape: Any) -> Schema:
    origin, arguments = get_origin(shape), get_args(shape)
    if shape is Node:
        return {}
    if origin in (Union, types.UnionType, Annotated):
        return _of(arguments[0])
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:
        return _one_or_more(_of(arguments[0]))
    if origin is dict:
        values = _of(arguments[1])
        if get_origin(arguments[0]) is Literal:
            return _object(dict.fromkeys(get_args(arguments[0]), values))
        return {"type": ["object", "null"], "additionalProperties": values}
    if shape in _SCALARS:
        return {"type": _SCALARS[shape]}
    fields = msgspec.structs.fields(shape)
    required = [field.encode_name for field in fields if field.required]
    schema = _object({field.encode_name: _of(field.type) for field in fields})
    return schema | {"required": required} if required else schema


def _takes() -> Schema:
    kinds: dict[str, list[Schema]] = {}
    for op in OPS.values():
        for name, kind in value_types(op).items():
            kinds[name] = [*(each for each in kinds.get(name, ()) if each != _of(kind)), _of(kind)]
    return _object({name: _one_or_more({"anyOf": each}) for name, each in kinds.items()})


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [{"type": ["array", "null"], "items": item}, item]}


def _object(properties: dict[str, Schema]) -> Schema:
    return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}
