"""Validates chat messages and their images, and normalizes them to the shape of OpenAI's Chat Completions.

Each API format translates from this shape. An image is always a URL; a file becomes a data URL.
"""

import json
import re
from base64 import b64encode
from pathlib import Path
from typing import Any

from evalpond.core.errors import BadInput
from evalpond.core.serialization import compute_fingerprint, to_text
from evalpond.core.types import Message

MAX_IMAGE_BYTES = 20 * 2**20

_MAX_STORED_DATA_LENGTH = 1024
_DATA_URL_PREFIX_PATTERN = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[\w-]+=[^;,]*)*;base64,")
_MEDIA_TYPE_BY_SUFFIX = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}

type ContentPart = dict[str, Any]


def parse_messages(value: Any) -> list[Message]:
    """Return normalized messages from a list of messages, or from the text of one user message."""
    if isinstance(value, str):
        return [{"role": "user", "content": value}]
    if not is_message_list(value):
        raise BadInput(f"messages are text or a list of {{role, content}}, not {value!r:.60}. Correct them.")
    return [normalize_message(message) for message in value]


def is_message_list(value: Any) -> bool:
    """Return whether `value` is a non-empty list of mappings with `role`, and `content` or `tool_calls`."""
    if not value or not isinstance(value, list | tuple):
        return False
    return all(
        isinstance(item, dict)
        and isinstance(item.get("role"), str)
        and item.keys() & {"content", "tool_calls"}
        for item in value
    )


def normalize_message(raw_message: Message) -> Message:
    """Return a copy of `raw_message` with normalized content and tool calls. Raises `BadInput`."""
    message, content = dict(raw_message), raw_message.get("content")
    is_tool_result = message["role"] == "tool"
    if is_tool_result and not isinstance(message.get("tool_call_id"), str):
        raise BadInput("a message with the role 'tool' needs the `tool_call_id` of its tool call. Add it.")
    # A tool result can also be arbitrary JSON, such as a list of records.
    if isinstance(content, list) and (not is_tool_result or _is_content_part_list(content)):
        message["content"] = [_normalize_content_part(part) for part in content]
    elif content is not None:
        message["content"] = to_text(content)
    if tool_calls := message.pop("tool_calls", None):
        tool_calls = tool_calls if isinstance(tool_calls, list) else [tool_calls]
        message["tool_calls"] = [_normalize_tool_call(tool_call) for tool_call in tool_calls]
    return message


def parse_content_part(raw_part: Any) -> ContentPart:
    """Parse text, `{text}`, `{image}` or a part with a `type`. A provider-specific type is passed through."""
    match raw_part:
        case str(text):
            return {"type": "text", "text": text}
        case {"text": text} if raw_part.get("type", "text") == "text" and text is not None:
            return {"type": "text", **raw_part, "text": to_text(text)}
        case {"image": str(url)} | {"image_url": str(url)} | {"type": "image", "url": str(url)}:
            detail = {"detail": raw_part["detail"]} if "detail" in raw_part else {}
            return {"type": "image_url", "image_url": {"url": url, **detail}}
        case {"image_url": {"url": str()}}:
            return {**raw_part, "type": "image_url"}
        case {"type": str(part_type)} if part_type not in ("text", "image_url"):
            return dict(raw_part)
    raise BadInput(f"a part of a message is text or {{image: URL}}, not {raw_part!r:.60}. Correct it.")


def get_content_parts(message: Message) -> list[ContentPart]:
    """Return the content of a normalized message as a list of parts."""
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def join_text_parts(parts: list[ContentPart], separator: str = "") -> str:
    return separator.join(part["text"] for part in parts if part["type"] == "text")


def parse_tool_arguments(arguments: Any) -> Any:
    """Return a tool call's arguments as a value. Text that is not JSON is returned unchanged."""
    if not isinstance(arguments, str):
        return {} if arguments is None else arguments
    try:
        return json.loads(arguments.strip() or "{}")
    except ValueError, RecursionError:
        return arguments


def get_tool_call_arguments(tool_call: dict[str, Any]) -> Any:
    """Return the parsed arguments of a tool call in a normalized message."""
    return parse_tool_arguments(tool_call["function"]["arguments"])


def to_stored_messages(messages: list[Message]) -> list[Message]:
    """Return `messages` as they are stored: with a size and a hash in place of long base64 data."""
    return [
        message | {"content": _remove_image_data(content)}
        if isinstance(content := message.get("content"), list)
        else message
        for message in messages
    ]


def is_image_url(source: str) -> bool:
    return source.startswith(("http://", "https://", "gs://")) or bool(_DATA_URL_PREFIX_PATTERN.match(source))


def split_data_url(url: str) -> tuple[str, str] | None:
    """Return the media type and the base64 data, or None if `url` is not a base64 data URL."""
    match = _DATA_URL_PREFIX_PATTERN.match(url)
    return (match[1], url[match.end() :]) if match else None


def read_image_as_data_url(file_name: str, base_directory: Path, *, is_confined: bool) -> str:
    """Return the image at `file_name`, a path relative to `base_directory`, as a data URL.

    With `is_confined`, the file must be inside `base_directory` after symbolic links are resolved.

    Raises:
        BadInput: The file is missing, unreadable, too large, not an image, or outside the directory.
    """
    try:
        path = (base_directory / file_name).resolve()
        if is_confined and not path.is_relative_to(base_directory.resolve()):
            raise BadInput(
                f"the image {file_name!r:.80} is outside {base_directory}. Move it there, or give a URL."
            )
        if not (media_type := _MEDIA_TYPE_BY_SUFFIX.get(path.suffix.lower())):
            suffixes = ", ".join(_MEDIA_TYPE_BY_SUFFIX)
            raise BadInput(f"{file_name!r:.80} is not an image. Give a URL, or a file: {suffixes}.")
        if not path.is_file():
            raise BadInput(f"there is no image {path}. Check the path.")
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise BadInput(f"the image {path} is over {MAX_IMAGE_BYTES >> 20} MB. Make it smaller.")
        return f"data:{media_type};base64,{b64encode(path.read_bytes()).decode()}"
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadInput(f"the image {file_name!r:.80} cannot be read: {reason}. Check the path.") from None


def _is_content_part_list(content: list[Any]) -> bool:
    return bool(content) and all(
        isinstance(item, dict) and item.get("type") in ("text", "image", "image_url") for item in content
    )


def _normalize_content_part(raw_part: Any) -> ContentPart:
    part = parse_content_part(raw_part)
    if part["type"] == "image_url" and not is_image_url(url := part["image_url"]["url"]):
        raise BadInput(
            f"the image {url!r:.60} is not a URL or a base64 data URL. "
            "To send a file, name it in the prompt, as {image: PATH}."
        )
    return part


def _normalize_tool_call(tool_call: Any) -> dict[str, Any]:
    match tool_call:
        case {"id": str(), "function": {"name": str()} as function}:
            outer_fields = tool_call
        case {"id": str(), "name": str()} as function:
            outer_fields = {"id": tool_call["id"]}
        case _:
            raise BadInput(f"a tool call is {{id, name, arguments}}, not {tool_call!r:.60}. Correct it.")
    function_fields = {"name": function["name"], "arguments": to_text(function.get("arguments") or {})}
    return {**outer_fields, "type": "function", "function": function_fields}


def _remove_image_data(value: Any, parent_key: str = "") -> Any:
    """Recursively replace each long data URL or `data` string in `value` with its size and hash."""
    if isinstance(value, list):
        return [_remove_image_data(item) for item in value]
    if isinstance(value, dict):
        return {key: _remove_image_data(item, key) for key, item in value.items()}
    if not isinstance(value, str) or len(value) <= _MAX_STORED_DATA_LENGTH or parent_key == "text":
        return value
    match = _DATA_URL_PREFIX_PATTERN.match(value)
    if not match and parent_key != "data":
        return value
    prefix = match[0] if match else ""
    return f"{prefix}[{len(value) - len(prefix):,} characters, hash {compute_fingerprint(value)}]"
