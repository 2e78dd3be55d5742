"""Copies the values that users' code receives, so that it cannot mutate the originals."""

from typing import Any

from evalpond.core.types import Example, Output, Usage


def copy_containers(value: Any, *, share_subclasses: bool = False) -> Any:
    """Copy dicts, lists, tuples, examples and outputs recursively, and share any other object.

    `deepcopy` would fail on a user's lock or client. An instance of a subclass of `dict` or `list` becomes
    a plain one, unless `share_subclasses` is true.
    """
    value_type = type(value)
    if value is None or value_type is str:
        return value
    if value_type is dict or (not share_subclasses and isinstance(value, dict)):
        return {key: copy_containers(item, share_subclasses=share_subclasses) for key, item in value.items()}
    if value_type is list or (not share_subclasses and isinstance(value, list)):
        return [copy_containers(item, share_subclasses=share_subclasses) for item in value]
    if value_type is tuple:
        return tuple([copy_containers(item, share_subclasses=share_subclasses) for item in value])
    if value_type in (Example, Output, Usage):
        return value_type(
            **{
                name: copy_containers(getattr(value, name), share_subclasses=share_subclasses)
                for name in value.__slots__
            }
        )
    return value
