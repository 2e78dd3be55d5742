"""The Jinja environment that the report and the dashboard share.

Template names are relative to `reports/templates/`. A page inlines `read_assets("base.css")` for the design
tokens and base components, and can import the macros of `components.html`. Each filter has the name of the
Python function that implements it.
"""

from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from evalpond.core import formatting

TEMPLATE_DIRECTORY = Path(__file__).parents[1] / "templates"


def render_template(template_name: str, /, **variables: object) -> Markup:
    return Markup(get_template_environment().get_template(template_name).render(variables))


@cache
def read_assets(*names: str) -> Markup:
    """Concatenate the stylesheets or scripts `names` from the template directory, without rendering them."""
    return Markup("".join((TEMPLATE_DIRECTORY / name).read_text("utf-8") for name in names))


@cache
def get_template_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Every run writes a report, and compiling the templates takes longer than the rest of that work.
        bytecode_cache=FileSystemBytecodeCache(),
    )
    environment.filters |= {
        "format_count": formatting.format_count,
        "format_duration": formatting.format_duration,
        "format_rate": formatting.format_rate,
        "format_rate_interval": formatting.format_rate_interval,
        "format_score": formatting.format_score,
        "format_timestamp": format_timestamp,
        "format_usd": formatting.format_usd,
        "pluralize": formatting.pluralize,
    }
    environment.globals["read_assets"] = read_assets
    return environment


def format_timestamp(timestamp: str) -> str:
    """Format an ISO 8601 `timestamp` in UTC, to the minute."""
    return f"{datetime.fromisoformat(timestamp).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
