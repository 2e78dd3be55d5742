"""Emulates promptfoo's Nunjucks templates and JavaScript's value conversions with Jinja."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from jinja2 import ChainableUndefined, Template, Undefined, meta, nodes
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from evalpond.importers.converted_suite import UnsupportedFeatureError

# The filters that behave the same in Jinja and Nunjucks.
_SHARED_FILTERS = (
    "capitalize",
    "d",
    "default",
    "first",
    "last",
    "length",
    "lower",
    "replace",
    "trim",
    "upper",
)
_UNSUPPORTED_NODES = (nodes.Call, nodes.Mul, nodes.Pow, nodes.Mod, nodes.Include, nodes.Import, nodes.Extends)
_RUNTIME_VARIABLES = {"env", "_conversation"}
_VARIABLE_PATTERN = re.compile(r"(?:\{\{\s*(?=[^{}\s|]+\s*(?:\|[^}]+)?\}\})|\{%\s*if\s+)([A-Za-z_]\w*)")
_UNCLOSED_TAG_PATTERN = re.compile(r"\{%[^%]*$|\{\{[^}]*$|\{#[^#]*$", re.MULTILINE)


def render_nunjucks(source: str, variables: dict[str, Any]) -> str:
    """Render `source` as Nunjucks would, or raise `UnsupportedFeatureError` if the result could differ."""
    if "{" not in source:
        return source
    try:
        template, names = _compile_template(source)
        if runtime_names := names & _RUNTIME_VARIABLES - variables.keys():
            raise UnsupportedFeatureError(
                f"its template reads `{min(runtime_names)}`, which only promptfoo can fill"
            )
        return template.render({name: _to_js_value(variables[name]) for name in names & variables.keys()})
    except UnsupportedFeatureError:
        raise
    except Exception as error:
        reason = getattr(error, "message", error)
        raise UnsupportedFeatureError(f"its template does not carry over from Nunjucks: {reason}") from None


def render_if_well_formed(source: str, variables: dict[str, Any]) -> str:
    """Render `source`, unless it has an unclosed tag. promptfoo sends such a prompt or variable unchanged."""
    is_literal = _UNCLOSED_TAG_PATTERN.search(source) and not re.search(r"\{%\s*endraw\s*%\}", source)
    return source if is_literal else render_nunjucks(source, variables)


def can_resolve_variables(text: str, variables: dict[str, Any]) -> bool:
    """Return whether every variable in `text` is defined. If not, promptfoo sends `text` unchanged."""
    loop_variables = re.findall(r"\{%\s*for\s+(\w+)", text)
    return {*_VARIABLE_PATTERN.findall(text)} <= {"env", *variables, *loop_variables}


def find_template_variables(source: str) -> set[str]:
    """Return the names of the variables that `source` reads, or an empty set if it does not compile."""
    try:
        return _compile_template(source)[1]
    except Exception:
        return set()


def to_js_string(value: Any) -> str:
    """Convert `value` to a string as JavaScript does, except that null and undefined are empty."""
    match value:
        case None | Undefined():
            return ""
        case bool():
            return json.dumps(value)
        case float():
            if 1e-6 <= abs(value) < 1e21 or not value:
                return f"{Decimal(repr(value)).normalize():f}"
            return repr(value).replace("e-0", "e-")
        case list():
            return ",".join(map(to_js_string, value))
        case dict():
            return "[object Object]"
    return str(value)


def to_js_json(value: Any, indent: int | None = None) -> str:
    """Serialize `value` as `JSON.stringify` does, which writes 10.0 as 10."""
    js_value = json.loads(json.dumps(value), parse_float=lambda text: json.loads(to_js_string(float(text))))
    return json.dumps(js_value, ensure_ascii=False, indent=indent, separators=(",", ": " if indent else ":"))


class _JsUndefined(ChainableUndefined):
    """An undefined value that equals None, as in `{% if note == null %}`."""

    __hash__ = Undefined.__hash__

    def __eq__(self, other: object) -> bool:
        return other is None or isinstance(other, Undefined)


class _JsArray(list[Any]):
    """A list that is truthy even when empty."""

    def __bool__(self) -> bool:
        return True


class _JsObject(dict[str, Any]):
    """A dict that is truthy even when empty, and iterates over key-value pairs."""

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items())


class _JsString(str):
    """A string that equals the number it represents, as a CSV cell does in `{% if count == 1 %}`."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return str(self) == (to_js_string(other) if type(other) in (int, float) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other


def _to_js_value(value: Any) -> Any:
    if isinstance(value, dict):
        return _JsObject({key: _to_js_value(item) for key, item in value.items()})
    if isinstance(value, list):
        return _JsArray(map(_to_js_value, value))
    return _JsString(value) if isinstance(value, str) else value


class _NunjucksEnvironment(ImmutableSandboxedEnvironment):
    """Looks up attributes and items as JavaScript does."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, LoopContext):
            return super().getattr(obj, attribute)
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, dict):
            return obj.get(to_js_string(argument), self.undefined())
        if isinstance(obj, list | str) and argument == "length":
            return len(obj)
        if isinstance(obj, list | str) and argument in range(len(obj)):
            return obj[argument]
        return self.undefined()


@cache
def _get_environment() -> _NunjucksEnvironment:
    environment = _NunjucksEnvironment(
        undefined=_JsUndefined, keep_trailing_newline=True, finalize=to_js_string
    )
    environment.globals.clear()
    nunjucks_filters: dict[str, Any] = {
        "load": lambda text: _to_js_value(json.loads(text)),
        "dump": lambda value, indent=None: "" if isinstance(value, Undefined) else to_js_json(value, indent),
        "join": lambda items, separator="": separator.join(map(to_js_string, items)),
        "title": lambda text: " ".join(word.capitalize() for word in to_js_string(text).split(" ")),
        "safe": to_js_string,
        "string": to_js_string,
    }
    jinja_filters = {name: environment.filters[name] for name in _SHARED_FILTERS}
    environment.filters = jinja_filters | nunjucks_filters
    return environment


@lru_cache(maxsize=256)
def _compile_template(source: str) -> tuple[Template, set[str]]:
    """Return the compiled template, and the names of the variables that it reads."""
    tree = _get_environment().parse(source)
    if next(tree.find_all(_UNSUPPORTED_NODES), None):
        raise UnsupportedFeatureError(
            "its template calls a function, multiplies or includes a file, which does not carry over"
        )
    names = meta.find_undeclared_variables(tree)
    for concat_node in list(tree.find_all(nodes.Concat)):
        concat_node.nodes = [nodes.Filter(part, "string", [], [], None, None) for part in concat_node.nodes]
    tree.set_environment(_get_environment())
    return _get_environment().from_string(tree), names
