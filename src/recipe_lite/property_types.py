"""Holds a user's properties to the protos that the recipe and its modules declare."""

import json
import math
from collections.abc import Mapping
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor

from recipe_lite import loader
from recipe_lite.errors import UsageError, did_you_mean
from recipe_lite.property_input import Unquoted
from recipe_lite.repo import ENGINE, Recipe, Repo

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WANTED = {
    FieldDescriptor.CPPTYPE_BOOL: "true or false",
    FieldDescriptor.CPPTYPE_STRING: "text in quotes",
    FieldDescriptor.CPPTYPE_FLOAT: "a number",
    FieldDescriptor.CPPTYPE_DOUBLE: "a number",
    FieldDescriptor.CPPTYPE_INT32: "a whole number of at most 32 bits",
    FieldDescriptor.CPPTYPE_INT64: "a whole number of at most 64 bits",
    FieldDescriptor.CPPTYPE_UINT32: "a whole number from 0 to 4294967295",
    FieldDescriptor.CPPTYPE_UINT64: "a whole number, 0 or more, of at most 64 bits",
}


def resolve(repo: Repo, recipe: Recipe, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `given` as plain JSON values.

    Raises:
        UsageError: a property is unknown, or its value does not suit its type.
    """
    modules = loader.all_deps(loader.direct_deps(repo, recipe))
    by_key = {m.property_key: m for m in modules if "PROPERTIES" in m.symbols}
    declared = [recipe.symbols.get("PROPERTIES")]
    declared += [module.symbols.get("GLOBAL_PROPERTIES") for module in modules]
    fields = {
        name: field
        for message in filter(None, declared)
        for name, field in _fields(message.DESCRIPTOR).items()
    }
    # Without a proto there is no telling what a recipe reads through api.properties.
    anything_goes = not declared[0] and any(module.name == "properties" for module in modules)

    resolved = {}
    for key, value in given.items():
        if key in fields:
            resolved[key] = _field_value(fields[key], value, key, strict=True)
        elif module := by_key.get(key):
            # The engine's protos here are only parts of LUCI's.
            strict = module.repo_name != ENGINE
            resolved[key] = _message(module.symbols["PROPERTIES"].DESCRIPTOR, value, key, strict)
        elif key == "recipe" or (anything_goes and not key.startswith("$")):
            resolved[key] = _untyped(value)
        else:
            hint = did_you_mean(key, {field.name for field in fields.values()} | set(by_key))
            raise UsageError(f"{recipe.name} has no property {key!r}; {hint}")
    for message in filter(None, declared):
        _check_whole(message.DESCRIPTOR, resolved)
    return resolved


def _fields(descriptor: Any) -> dict[str, Any]:
    return {name: field for field in descriptor.fields for name in (field.name, field.json_name)}


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Unquoted) and value == "null")


def _wrong(where: str, wanted: str, value: Any) -> UsageError:
    shown = (
        value if isinstance(value, Unquoted) and value else json.dumps(value, ensure_ascii=False)
    )
    return UsageError(f"the property {where!r} takes {wanted}, not {shown}")


def _message(descriptor: Any, value: Any, where: str, strict: bool) -> dict[str, Any]:
    fields = _fields(descriptor)
    if not isinstance(value, dict):
        raise _wrong(where, f"a mapping with keys among {list(descriptor.fields_by_name)}", value)
    resolved = {}
    for key, item in value.items():
        if key in fields:
            resolved[key] = _field_value(fields[key], item, f"{where}.{key}", strict)
        elif strict:
            hint = did_you_mean(key, descriptor.fields_by_name)
            raise UsageError(f"the property {where!r} has no field {key!r}; {hint}")
        else:
            resolved[key] = _untyped(item)
    _check_whole(descriptor, resolved)
    return resolved


def _field_value(field: Any, value: Any, where: str, strict: bool) -> Any:
    if _is_null(value):
        return None
    if field.message_type and field.message_type.GetOptions().map_entry:
        if not isinstance(value, dict):
            raise _wrong(where, 'a mapping, such as {"key": "value"}', value)
        entry = field.message_type.fields_by_name["value"]
        return {key: _single(entry, item, f"{where}.{key}", strict) for key, item in value.items()}
    if field.is_repeated:
        if not isinstance(value, list):
            raise _wrong(where, f'a list (in a shell: \'{where}=["one", "two"]\')', value)
        return [_single(field, item, f"{where}[{n}]", strict) for n, item in enumerate(value)]
    return _single(field, value, where, strict)


def _single(field: Any, value: Any, where: str, strict: bool) -> Any:
    kind = field.message_type
    if kind and not kind.full_name.startswith("google.protobuf."):
        return _message(kind, value, where, strict)
    if not isinstance(value, Unquoted) or _is_null(value):
        plain = _untyped(value)
    elif field.cpp_type == field.CPPTYPE_STRING:
        plain = str(value)
    elif field.cpp_type == field.CPPTYPE_BOOL:
        plain = _BOOLEANS.get(value.lower(), str(value))
    else:
        plain = _untyped(value)

    if field.enum_type:
        wanted = f"one of {', '.join(field.enum_type.values_by_name)}"
    else:
        wanted = f"a {kind.full_name}" if kind else _WANTED[field.cpp_type]
    probe = message_factory.GetMessageClass(field.containing_type)()
    try:
        json_format.ParseDict({field.name: [plain] if field.is_repeated else plain}, probe)
    except (json_format.ParseError, OverflowError) as error:
        raise _wrong(where, wanted, value) from error
    # What protobuf lets through, although nobody means it.
    parsed = getattr(probe, field.name)
    parsed = parsed[0] if field.is_repeated else parsed
    if (
        plain is None
        or (isinstance(plain, bool) and not (kind or field.cpp_type == field.CPPTYPE_BOOL))
        or (field.enum_type and parsed not in field.enum_type.values_by_number)
        or (isinstance(parsed, float) and not math.isfinite(parsed))
    ):
        raise _wrong(where, wanted, value)
    return plain


def _untyped(value: Any) -> Any:
    """Reads unquoted text as JSON where it can, as LUCI's engine does."""
    if isinstance(value, dict):
        return {key: _untyped(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_untyped, value))
    if not isinstance(value, Unquoted):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return str(value)


def _check_whole(descriptor: Any, values: Mapping[str, Any]) -> None:
    """Finds what no single field shows: two members of a oneof, or both spellings of a name."""
    for field in descriptor.fields:
        if field.name != field.json_name and {field.name, field.json_name} <= set(values):
            raise UsageError(f"{field.name!r} and {field.json_name!r} are one property; remove one")
    try:
        message = message_factory.GetMessageClass(descriptor)()
        json_format.ParseDict(dict(values), message, ignore_unknown_fields=True)
    except json_format.ParseError as error:
        raise UsageError(f"these properties do not go together: {error}") from error
