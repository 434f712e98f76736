"""Results as plain data, ready for JSON."""

from collections.abc import Mapping
from typing import Any

SCHEMA_VERSION = 1


def prints_as_text(kind: type) -> bool:
    """Value types such as Target have one canonical string, which stands for them in JSON."""
    return "__str__" in vars(kind)


def field_names(kind: type) -> list[str]:
    """The public fields of a named tuple or dataclass."""
    names = getattr(kind, "_fields", None) or getattr(kind, "__dataclass_fields__", ())
    return [name for name in names if not name.startswith("_")]


def to_plain(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if prints_as_text(type(value)):
        return str(value)
    if names := field_names(type(value)):
        return {name: to_plain(getattr(value, name)) for name in names}
    return [to_plain(item) for item in value]


def to_json(command: str, result: object) -> str:
    """The JSON document for a command's result. Equal results give equal bytes."""
    import json

    document = {"schema": SCHEMA_VERSION, "command": command, **to_plain(result)}
    return json.dumps(document, indent=1, sort_keys=True) + "\n"
