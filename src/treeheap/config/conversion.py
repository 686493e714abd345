"""Reads TOML settings, and converts mappings to dataclasses with msgspec."""

import dataclasses
import math
import numbers
import os
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, cast, get_type_hints

import msgspec
from msgspec import inspect

from treeheap.errors import ConfigError, TreeheapError, format_unknown_name
from treeheap.readers.limits import MAX_NESTING_DEPTH, exceeds_max_depth
from treeheap.readers.text import ENCODING_HINT, read_lines
from treeheap.storage.files import StrPath

MAX_TOML_CHARACTERS = 100_000
MAX_DOTS_PER_LINE = 500  # tomllib's memory is quadratic in the length of a dotted key


def read_toml(path: StrPath) -> dict[str, object]:
    """Parse a TOML file, with or without a byte-order mark.

    Raises:
        ConfigError: The file is not valid TOML, or exceeds a size or nesting limit.
    """
    name, text = os.fspath(path), _read_bounded_text(path)
    nesting_error = ConfigError(f"{name} exceeds the nesting limit of {MAX_NESTING_DEPTH} levels")
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise nesting_error from None
    except ValueError as error:
        raise ConfigError(
            f"{name} is not valid TOML: {error}; write each setting once, as key = value, with strings in "
            "straight quotes ('single' ones around backslashes) and true or false in lowercase"
        ) from None
    if exceeds_max_depth(values):
        raise nesting_error
    return values


def _read_bounded_text(path: StrPath) -> str:
    lines, character_count = [], 0
    try:
        for line in read_lines(path):
            lines.append(line)
            character_count += len(line) + 1
            if character_count > MAX_TOML_CHARACTERS:
                raise ConfigError(f"{path} exceeds the limit of {MAX_TOML_CHARACTERS:,} characters")
            if line.count(".") > MAX_DOTS_PER_LINE:
                raise ConfigError(
                    f"{path}, line {len(lines)} exceeds the limit of {MAX_DOTS_PER_LINE} dots; split it"
                )
    except TreeheapError as error:  # the `encoding` parameter does not apply to TOML files
        raise ConfigError(str(error).removesuffix(ENCODING_HINT)) from None
    return "\n".join(lines) + "\n"


def convert_mapping[T](cls: type[T], values: Mapping[str, object], where: str) -> T:
    """Validate `values` and build a dataclass from them, nested dataclasses included.

    Args:
        cls: The dataclass. Its annotations may carry `msgspec.Meta` constraints.
        values: Field values by name.
        where: The origin of `values`, such as a file name. It prefixes each error message.

    Raises:
        ConfigError: A key is unknown or missing, or a value has the wrong type or is out of range.
    """
    if not isinstance(values, Mapping):
        raise ConfigError(f"{where} must be a table of settings, not {values!r:.80}")
    field_types = _get_field_types(cast(type, cls))
    converted = {}
    for key, value in values.items():
        if key not in field_types:
            raise ConfigError(f"{where}: {format_unknown_name('key', str(key), field_types)}")
        converted[key] = convert_field(cls, key, value, where)
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        is_required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
        if field.init and is_required and field.name not in values:
            expected = _describe_type(field_types[field.name][1])
            raise ConfigError(f"{where}: {field.name} is missing; set it to {expected}")
    try:
        return cls(**converted)
    except ValueError as error:
        raise ConfigError(f"{where}: {error}") from None


def convert_field(cls: type, key: str, value: object, where: str) -> object:
    """Return `value` converted to the type of the field `key` of the dataclass `cls`.

    Raises:
        ConfigError: `value` has the wrong type or is out of range. The message starts with `where`.
    """
    annotation, type_info = _get_field_types(cls)[key]
    try:
        coerced = _coerce_value(value, type_info, f"{where}, {key}")
        return msgspec.convert(coerced, annotation, dec_hook=_decode_path)
    except msgspec.ValidationError, OverflowError:
        raise ConfigError(f"{where}: {key} must be {_describe_type(type_info)}, not {value!r:.80}") from None


@cache
def _get_field_types(cls: type) -> dict[str, tuple[Any, inspect.Type]]:
    """Return the annotation of each constructor field, and msgspec's description of it."""
    hints = get_type_hints(cls, include_extras=True)
    names = [field.name for field in dataclasses.fields(cls) if field.init]
    return {name: (hints[name], inspect.type_info(hints[name])) for name in names}


def _coerce_value(value: Any, type_info: inspect.Type, where: str) -> object:
    """Apply the rules that msgspec lacks.

    A nested dataclass rejects unknown keys, a string accepts a path, a float rejects NaN, an int accepts
    1e4, and both accept NumPy scalars.
    """
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    match type_info, value:
        case inspect.UnionType(types=options), _:
            for option in options:
                value = _coerce_value(value, option, where)
        case inspect.DataclassType(cls=cls), Mapping() as table:
            return convert_mapping(cls, table, where)
        case inspect.DictType(value_type=item_type), Mapping() as table:
            return {key: _coerce_value(item, item_type, f"{where}.{key}") for key, item in table.items()}
        case inspect.CollectionType(item_type=item_type), (list() | tuple()) as items:
            return [_coerce_value(item, item_type, where) for item in items]
        case inspect.StrType(), os.PathLike() as path:
            return os.fspath(path)
        case inspect.IntType(), _ if is_number and value % 1 == 0:
            return int(value)
        case inspect.FloatType(), _ if is_number:
            if math.isnan(value):
                raise msgspec.ValidationError
            return float(value)
    return value


def _decode_path(expected_type: type, value: object) -> object:
    return Path(value) if expected_type is Path and isinstance(value, str) else value


def _describe_type(type_info: inspect.Type) -> str:
    match type_info:
        case inspect.UnionType(types=options):
            return " or ".join(_describe_type(option) for option in options if option != inspect.NoneType())
        case inspect.IntType() | inspect.FloatType():
            noun = "an integer" if isinstance(type_info, inspect.IntType) else "a number"
            bounds = {"above": type_info.gt, "from": type_info.ge, "below": type_info.lt, "to": type_info.le}
            return " ".join([noun, *(f"{word} {n:,}" for word, n in bounds.items() if n is not None)])
        case inspect.BoolType():
            return "true or false"
        case inspect.StrType():
            return "a string"
        case inspect.LiteralType(values=choices):
            return "one of " + ", ".join(map(repr, choices))
        case inspect.CollectionType(item_type=item_type):
            return f"a list, each item {_describe_type(item_type)}"
        case inspect.TupleType(item_types=item_types):
            return f"a list of {len(item_types)} items"
        case inspect.DictType(value_type=item_type):
            return f"a table, each value {_describe_type(item_type)}"
        case inspect.DataclassType() | inspect.TypedDictType():
            return "a table"
        case inspect.CustomType(cls=cls):
            return f"a {cls.__name__}"
    return "a value"
