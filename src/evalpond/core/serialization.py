"""The canonical JSON serialization that evalpond stores, compares and hashes."""

import json
import re
from dataclasses import asdict, is_dataclass
from functools import cache
from hashlib import blake2b
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def encode_json(value: Any) -> bytes:
    """Encode any `value` as compact JSON. NaN becomes null, and an unsupported object becomes its `str`."""
    try:
        return to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=_to_serializable)
    except PydanticSerializationError:
        # A response truncated inside an emoji contains a lone surrogate, which UTF-8 cannot encode.
        repaired_json = json.dumps(value, ensure_ascii=False, default=_to_serializable).encode(
            errors="replace"
        )
        return encode_json(json.loads(repaired_json))


def to_text(value: Any) -> str:
    """Return a string `value` unchanged, and any other value as JSON text."""
    if isinstance(value, str):
        return value
    return json.dumps(
        to_jsonable_python(value, bytes_mode="base64", fallback=_to_serializable), ensure_ascii=False
    )


def compute_fingerprint(value: Any) -> str:
    """Return a hash of the JSON encoding of `value`, as 16 hexadecimal digits."""
    return blake2b(encode_json(value), digest_size=8).hexdigest()


def remove_memory_addresses(text: str) -> str:
    """Return `text` without the addresses of default `repr`s, which differ between processes."""
    return _MEMORY_ADDRESS.sub("", text)


def deserialize_dataclass[T](cls: type[T], json_text: str | bytes) -> T:
    """Parse `json_text` as an instance of `cls`, restoring its nested dataclasses and tuples."""
    value: T = _get_type_adapter(cls).validate_json(json_text)  # type: ignore[arg-type]
    return value


def _to_serializable(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


@cache
def _get_type_adapter(cls: type) -> TypeAdapter[Any]:
    return TypeAdapter(cls)
