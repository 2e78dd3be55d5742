"""Collects the remaining errors of a suite file after its first one, so that all are reported together."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from evalpond.core.errors import BadInput, TargetExampleError
from evalpond.core.settings import ConfigError, KeyPath
from evalpond.core.types import Example
from evalpond.datasets.dataset import Dataset
from evalpond.engine.planning.evaluator_set import EvaluatorSet
from evalpond.engine.planning.options import RunOptions
from evalpond.engine.planning.plan import add_example_location, validate_example_for_targets
from evalpond.engine.planning.selection import ExampleSelection
from evalpond.engine.planning.target_resolver import TargetResolver
from evalpond.evaluators.base import Evaluator
from evalpond.evaluators.factory import build_evaluators
from evalpond.models.prompt import Prompt
from evalpond.suites.document import ConfigSource
from evalpond.suites.project import Project, remove_null_values
from evalpond.suites.suite import (
    Suite,
    SuiteConfig,
    ensure_list,
    load_suite_dataset,
    parse_target_definitions,
)
from evalpond.targets.base import Target

MAX_ERROR_COUNT = 20
_MAX_ERRORS_PER_CAUSE = 3
_MAX_VALIDATED_EXAMPLES = 10_000

type _ExampleCheck = Callable[[Example], None]


def attach_additional_errors(
    first_error: BadInput, project: Project, file: Path, options: RunOptions
) -> BadInput:
    """Set `first_error.additional_errors` to the other errors of the suite in `file`, and return it."""
    errors = [first_error]
    with suppress(BadInput):  # The parts that are not validated yet depend on an invalid one.
        config_source = ConfigSource.from_file(file)
        if isinstance(config_source.content, dict):
            SuiteValidator(project, config_source, errors).validate(options)
    first_error.additional_errors = errors[1:MAX_ERROR_COUNT]
    return first_error


class SuiteValidator:
    """Builds each part of a suite separately, and appends the errors to `errors`.

    An error that only follows from another, such as a missing key after a misspelled one, is omitted.
    """

    def __init__(self, project: Project, config_source: ConfigSource, errors: list[BadInput]) -> None:
        self._project = project
        self._config_source = config_source
        self._errors = errors

    def validate(self, options: RunOptions) -> None:
        """Validate the settings, prompt, dataset, evaluators, targets and examples, in that order."""
        config, _ = self._build_valid_keys(
            (), remove_null_values(self._config_source.content), SuiteConfig.parse
        )
        if config is None:
            return
        prompt = self._validate_prompt(config)
        dataset = self._validate_dataset(config)
        suite = Suite(
            name="",
            config_source=self._config_source,
            # Targets need a dataset to be built, so a placeholder replaces an invalid one.
            dataset=dataset or Dataset.from_records([{"input": "?"}]),
            prompt=prompt,
            evaluators=[],
            targets=parse_target_definitions(config.targets, self._config_source),
        )
        resolver = TargetResolver(suite, self._project)
        evaluators = self._validate_evaluators(config, resolver)
        targets = self._validate_targets(
            options.targets or suite.targets, resolver, has_dataset=bool(dataset)
        )
        if not dataset:
            return
        # Without the intended prompt, a target would only report that there is no prompt.
        is_prompt_invalid = prompt is None and (config.prompt is not None or self._is_misspelled("prompt"))
        checks: list[_ExampleCheck] = [
            *(
                partial(validate_example_for_targets, {name: targets[name]})
                for name in targets
                if not is_prompt_invalid
            ),
            *(evaluator.validate_example for evaluator in evaluators),
            partial(_validate_example_evaluators, EvaluatorSet(suite, resolver)),
        ]
        self._validate_examples(dataset, options, checks)

    def _validate_prompt(self, config: SuiteConfig) -> Prompt | None:
        if config.prompt is None:
            return None
        directory = self._config_source.directory
        return self._build_part(("prompt",), config.prompt, lambda value: Prompt.parse(value, directory))

    def _validate_dataset(self, config: SuiteConfig) -> Dataset | None:
        if config.dataset is None and (self._is_misspelled("dataset") or self._is_misspelled("examples")):
            return None

        def load_dataset(raw_config: Any) -> Dataset:
            suite_config = config.model_copy(update={"dataset": raw_config})
            return load_suite_dataset(suite_config, "dataset", self._config_source)

        return self._build_part(("dataset",), config.dataset, load_dataset)

    def _validate_evaluators(self, config: SuiteConfig, resolver: TargetResolver) -> list[Evaluator]:
        """Return the valid evaluators."""
        evaluators: list[Evaluator] = []

        def build_evaluator(index: int, raw_config: Any) -> Evaluator:
            # A default name is numbered as in a run (`exact_2`), so that both give the same messages.
            has_name = isinstance(raw_config, dict) and "name" in raw_config
            used_names = [] if has_name else [evaluator.name for evaluator in evaluators]
            with self._config_source.locate_errors("evaluators"):
                [evaluator] = build_evaluators(
                    [raw_config], self._config_source.directory, used_names, first_index=index
                )
            for model in evaluator.get_models():
                resolver.resolve_judge(model)
            return evaluator

        for index, raw_config in enumerate(ensure_list(config.evaluators)):
            if evaluator := self._build_part(
                ("evaluators", index), raw_config, partial(build_evaluator, index)
            ):
                evaluators.append(evaluator)
        return evaluators

    def _validate_targets(
        self, names: Iterable[str], resolver: TargetResolver, *, has_dataset: bool
    ) -> dict[str, Target]:
        """Return the valid targets by name."""

        def build_target(name: str, raw_config: Any) -> Target:
            return resolver.resolve_target(replace(resolver.get_definition(name), raw_config=raw_config))

        targets = {}
        for name in names:
            raw_config = resolver.get_definition(name).raw_config
            if not has_dataset and isinstance(raw_config, dict) and "outputs" in raw_config:
                continue  # Recorded outputs are matched against the dataset.
            if target := self._build_part(("targets", name), raw_config, partial(build_target, name)):
                targets[name] = target
        return targets

    def _validate_examples(self, dataset: Dataset, options: RunOptions, checks: list[_ExampleCheck]) -> None:
        for example in islice(ExampleSelection.from_options(dataset, options), _MAX_VALIDATED_EXAMPLES):
            for check in checks:
                try:
                    check(example)
                except BadInput as error:
                    self._add_error(add_example_location(error, example, dataset))

    def _build_part[T](self, key_path: KeyPath, raw_config: Any, build: Callable[[Any], T]) -> T | None:
        """Return `build(raw_config)`, or record its errors and return None."""
        part, is_complete = self._build_valid_keys(key_path, raw_config, build)
        # A part that lacks one of its keys would give misleading errors about the examples.
        return part if is_complete else None

    def _build_valid_keys[T](
        self, key_path: KeyPath, raw_config: Any, build: Callable[[Any], T]
    ) -> tuple[T | None, bool]:
        """Call `build` on `raw_config`, which is at `key_path`, and record its errors.

        `build` raises only its first error, so it is called again without each key that it rejects.

        Returns:
            What the valid keys build, or None if they build nothing, and whether every key was valid.
        """
        is_complete = True
        while True:
            try:
                with self._config_source.locate_errors(*key_path):
                    return build(raw_config), is_complete
            except BadInput as error:
                raw_config = _remove_key(raw_config, _get_relative_key_path(error, key_path))
                # An error that names no remaining key may be caused by the removal of an earlier one.
                if is_complete or raw_config is not None:
                    self._add_error(error)
                if raw_config is None:
                    return None, False
                is_complete = False

    def _is_misspelled(self, key: str) -> bool:
        return any(isinstance(error, ConfigError) and error.suggestion == key for error in self._errors)

    def _add_error(self, error: BadInput) -> None:
        """Record `error`, unless its cause is recorded for the same line or for three other lines."""
        cause = _get_cause(error)
        locations = [(other.file, other.line) for other in self._errors if _get_cause(other) == cause]
        if len(locations) < _MAX_ERRORS_PER_CAUSE and (error.file, error.line) not in locations:
            self._errors.append(error)


def _validate_example_evaluators(evaluator_set: EvaluatorSet, example: Example) -> None:
    """Validate the evaluators that `example` itself defines."""
    for evaluator, _ in evaluator_set.get_evaluators(example):
        evaluator.validate_example(example)


def _get_cause(error: BadInput) -> str:
    """Return the message without the target's name, so that an error shared by targets is reported once."""
    return error.cause.message if isinstance(error, TargetExampleError) else error.message


def _get_relative_key_path(error: BadInput, parent_path: KeyPath) -> KeyPath:
    """Return the key path of `error` below `parent_path`, or () if it is not below it."""
    if isinstance(error, ConfigError) and error.key_path[: len(parent_path)] == parent_path:
        return error.key_path[len(parent_path) :]
    return ()


def _remove_key(mapping: Any, key_path: KeyPath) -> dict[str, Any] | None:
    """Return a copy of `mapping` without the deepest key of `key_path`, or None if it has no such key."""
    if not key_path or not isinstance(mapping, dict) or key_path[0] not in mapping:
        return None
    first_key = str(key_path[0])
    if (nested_mapping := _remove_key(mapping[first_key], key_path[1:])) is not None:
        return {**mapping, first_key: nested_mapping}
    return {key: value for key, value in mapping.items() if key != first_key}
