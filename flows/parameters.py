"""Validation of a deployment's parameters, which can be names and ids but never a path, a URL or code."""

import re

from evalpond.core.errors import BadInput, format_suggestion
from evalpond.engine.analysis.baselines import BASELINE_FIRST, BASELINE_LAST, BASELINE_NONE
from evalpond.engine.planning.options import RunOptions
from evalpond.models.config import SUITE_DEFAULT
from evalpond.suites.catalog import SuiteCatalog
from evalpond.suites.project import Project, is_hosted_model
from evalpond.suites.saved_store import SuiteNotFoundError
from evalpond.suites.suite import Suite

_BASELINE_KEYWORDS = (BASELINE_FIRST, BASELINE_LAST, BASELINE_NONE)
_ID_PREFIX_PATTERN = re.compile(r"[0-9a-f][0-9a-f-]{3,35}")


def load_validated_suite(project: Project, suite_name: str, options: RunOptions) -> Suite:
    """Load the suite by name, and validate the targets, default model and baseline in `options`."""
    suite = _load_suite_by_name(project, suite_name)
    validate_target_names(project, suite, options.targets)
    if options.default_model:
        validate_target_names(project, suite, [options.default_model])
    validate_baseline(options.baseline)
    return suite


def validate_target_names(project: Project, suite: Suite, target_names: list[str]) -> None:
    """Raise `BadInput` unless every name is a target of `suite` or `project`, or a hosted model."""
    valid_names = [*suite.targets, *project.targets]
    for name in target_names:
        if name not in valid_names and name != SUITE_DEFAULT and not is_hosted_model(name):
            raise BadInput(
                f"{name!r} is neither a target of suite {suite.name} or of the project, nor a hosted "
                f"provider:model, and a deployment takes nothing else. {format_suggestion(name, valid_names)}"
            )


def validate_baseline(baseline: str | None) -> None:
    """Raise `BadInput` unless `baseline` is empty, a keyword or an id."""
    if baseline and baseline.lower() not in _BASELINE_KEYWORDS and not is_id_reference(baseline):
        raise BadInput(f"a deployment's baseline is first, last, none or a run's id, not {baseline!r}.")


def is_id_reference(reference: str) -> bool:
    """Return whether `reference` has the form of a run's or an experiment's id, or of a prefix of one."""
    return bool(_ID_PREFIX_PATTERN.fullmatch(reference))


def _load_suite_by_name(project: Project, suite_name: str) -> Suite:
    catalog = SuiteCatalog(project)
    try:
        return catalog.load_entry(catalog.find_entry(suite_name))
    except SuiteNotFoundError:
        suggestion = format_suggestion(suite_name, [entry.name for entry in catalog.list_entries()])
        raise BadInput(
            f"the project has no suite named {suite_name!r}, and a deployment takes no path. {suggestion}"
        ) from None
