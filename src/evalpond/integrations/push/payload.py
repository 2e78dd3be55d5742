"""The body of a push.

For compatibility with jangada-ai, the top-level fields, their names and `PUSH_PATH` are those of its client
and must not change. evalpond adds its lossless export under `EXPORT_KEY`.
"""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from evalpond.core.errors import BadInput
from evalpond.core.secrets import redact_json
from evalpond.core.serialization import encode_json
from evalpond.core.summary import ExperimentSummary, RunSummary
from evalpond.core.types import Result
from evalpond.warehouse.export import export_json, restrict_run_to_experiment
from evalpond.warehouse.results import read_results
from evalpond.warehouse.warehouse import Warehouse

PUSH_PATH = "/v1/experiments"
MAX_PUSH_BYTES = 128 * 2**20
EXPORT_KEY = "evalpond"
# The keys of `aggregate` that jangada-ai reserves. Every other key is the name of an evaluator.
RESERVED_AGGREGATE_KEYS = frozenset({"costUsd", "evalCostUsd", "p50_ms", "count", "errors", "evalErrors"})

# The bounds keep sums and variances finite.
_Score = Annotated[float, Field(ge=-1e100, le=1e100)]
_Amount = Annotated[float, Field(ge=0, le=1e15)]
_Name = Annotated[str, Field(min_length=1, max_length=1000)]


class PushModel(BaseModel):
    """The base of the models that validate a jangada-ai body, whose keys are camelCase."""

    model_config = ConfigDict(alias_generator=to_camel, strict=True, defer_build=True)


class PushedScore(PushModel):
    evaluator_key: _Name
    score: _Score


class PushedResult(PushModel):
    inputs: Any
    output: Any
    reference: Any = None
    scores: list[PushedScore]
    latency_ms: _Amount | None = None
    cost_usd: _Amount | None = None
    error: str | None = None
    trace_id: str | None = None


class PushedExperiment(PushModel):
    """An experiment in the jangada-ai format, which calls the results `runs`."""

    name: _Name = "experiment"
    dataset_name: _Name | None = None
    target: dict[str, Any] | None = None
    aggregate: dict[_Name, float | None] = {}
    runs: list[PushedResult]


def build_push_body(
    warehouse: Warehouse, run: RunSummary, experiment: ExperimentSummary, target_info: dict[str, Any] | None
) -> bytes:
    """Encode `experiment` as JSON. If set, `target_info` is added to its configuration.

    Raises:
        BadInput: The body would exceed `MAX_PUSH_BYTES`.
    """
    if target_info:
        experiment = replace(experiment, config={**experiment.config, "target_info": target_info})
    with warehouse.reserve_temp_path() as export_path:
        with export_path.open("wb") as file:
            export_json(
                warehouse, restrict_run_to_experiment(run, experiment), len(run.experiments) == 1, file
            )
        _check_body_size(export_path.stat().st_size)
        fields = redact_json(encode_json(_build_jangada_fields(warehouse, experiment, target_info)))
        body = b'%b,"%b":%b}' % (fields.removesuffix(b"}"), EXPORT_KEY.encode(), export_path.read_bytes())
    _check_body_size(len(body))
    return body


def _check_body_size(size_bytes: int) -> None:
    if size_bytes > MAX_PUSH_BYTES:
        raise BadInput(f"a push is limited to {MAX_PUSH_BYTES >> 20} MB. Use `evalpond export` instead.")


def _build_jangada_fields(
    warehouse: Warehouse, experiment: ExperimentSummary, target_info: dict[str, Any] | None
) -> dict[str, Any]:
    results = list(read_results(warehouse, experiment))
    aggregate = {
        **{
            name: score.mean
            for name, score in experiment.scores.items()
            if name not in RESERVED_AGGREGATE_KEYS
        },
        **_omit_none(costUsd=experiment.cost_usd, evalCostUsd=experiment.eval_cost_usd),
        "p50_ms": None if experiment.p50_ms is None else round(experiment.p50_ms),
        "count": len(results),
        "errors": experiment.errors,
        "evalErrors": sum(score.error is not None for result in results for score in result.scores.values()),
    }
    return {
        "name": experiment.target,
        "datasetName": experiment.suite,
        "target": target_info or experiment.config["target"],
        "aggregate": aggregate,
        "runs": [_build_jangada_result(result) for result in results],
    }


def _build_jangada_result(result: Result) -> dict[str, Any]:
    output = result.output
    return {
        "inputs": result.inputs,
        "output": output and {"text": output.text, **_omit_none(parsed=output.parsed)},
        "reference": result.reference,
        "scores": [
            {"evaluatorKey": name, "score": score.score}
            for name, score in result.scores.items()
            if score.score is not None
        ],
        # The jangada-ai client always sends a number here. The export stores an unknown latency as null.
        "latencyMs": round((output and output.latency_ms) or 0),
        **_omit_none(
            costUsd=output and output.cost_usd, traceId=output and output.trace_id, error=result.error
        ),
    }


def _omit_none(**fields: Any) -> dict[str, Any]:
    """Omit the `fields` that are None, because the jangada-ai server rejects null for an optional key."""
    return {key: value for key, value in fields.items() if value is not None}
