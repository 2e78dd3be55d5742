"""The serializers name each column, so these tests fail if a field of `Output` or a score is omitted."""

from dataclasses import fields

from evalpond.core.types import Output, RecordedScore, Usage
from evalpond.warehouse.results import (
    deserialize_output,
    deserialize_score,
    serialize_output,
    serialize_score,
)


def make_with_distinct_values(dataclass_type, **overrides):
    return dataclass_type(**{field.name: object() for field in fields(dataclass_type)} | overrides)


def test_output_round_trip_keeps_every_field():
    output = make_with_distinct_values(Output, usage=make_with_distinct_values(Usage))
    assert deserialize_output(serialize_output(output)) == output


def test_score_round_trip_keeps_every_field():
    score = make_with_distinct_values(RecordedScore)
    assert deserialize_score(serialize_score("exact", "hash", score)) == score
