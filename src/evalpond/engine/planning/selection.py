"""The examples that a run covers, their call order, and their division into shards."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from evalpond.core.errors import BadInput, format_suggestion
from evalpond.core.serialization import compute_fingerprint
from evalpond.core.types import Example
from evalpond.engine.planning.options import RunOptions

# Shard sizes are numbers of results.
_MIN_SHARD_SIZE = 25
_MAX_SHARD_SIZE = 500
_DEFAULT_SHARD_COUNT = 16
# Gradual shards start at this size, and grow to the number of preceding results divided by the divisor.
INITIAL_SHARD_SIZE = 6
_GRADUAL_SIZE_DIVISOR = 40


@dataclass(frozen=True)
class ExampleSelection:
    """The selected examples of a dataset, in call order.

    Attributes:
        examples: The whole dataset, as it is currently defined.
        indexes: The index of each selected example in `examples`.
        positions: The index that each had when the run started. It differs if the rows have been reordered.
    """

    examples: Sequence[Example]
    indexes: Sequence[int]
    positions: Sequence[int]

    @classmethod
    def from_indexes(cls, examples: Sequence[Example], indexes: Sequence[int]) -> ExampleSelection:
        return cls(examples, indexes, indexes)

    @classmethod
    def from_saved_positions(
        cls, examples: Sequence[Example], positions_and_ids: Iterable[tuple[int, str]]
    ) -> ExampleSelection | None:
        """Restore a run's selection. Return None if `positions_and_ids` is empty, as for a complete run."""
        index_by_id = {example.id: index for index, example in enumerate(examples)}
        indexes, positions = array("L"), array("L")
        for position, example_id in positions_and_ids:
            indexes.append(index_by_id[example_id])
            positions.append(position)
        return cls(examples, indexes, positions) if positions else None

    @classmethod
    def from_options(cls, examples: Sequence[Example], options: RunOptions) -> ExampleSelection:
        """Apply `tags`, `sample` and `limit`, in that order. With `stop_early`, shuffle deterministically.

        Raises:
            BadInput: No example has one of `options.tags`.
        """
        indexes: Sequence[int] = range(len(examples))
        if options.tags:
            indexes = _find_tagged_indexes(examples, set(options.tags))
        if options.sample:
            # Sampling by id keeps the sample stable when the dataset is edited, so results can be paired.
            shuffled_indexes = sorted(indexes, key=lambda index: compute_fingerprint(examples[index].id))
            indexes = sorted(shuffled_indexes[: options.sample])
        indexes = indexes[: options.limit]
        if options.stop_early:
            indexes = sorted(indexes, key=lambda index: compute_fingerprint(["order", examples[index].id]))
        return cls.from_indexes(examples, indexes)

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[Example]:
        return map(self.examples.__getitem__, self.indexes)

    def take_first(self, count: int) -> ExampleSelection:
        return ExampleSelection(self.examples, self.indexes[:count], self.positions[:count])

    def iter_range(self, start: int, end: int) -> Iterator[tuple[int, Example]]:
        """Iterate over the positions and examples of the slice `start:end` of the selection."""
        examples = map(self.examples.__getitem__, self.indexes[start:end])
        return zip(self.positions[start:end], examples, strict=True)

    def iter_positions_and_ids(self) -> Iterator[tuple[int, str]]:
        return zip(self.positions, (example.id for example in self), strict=True)

    def count_by_tag(self) -> Counter[str | None]:
        """Count the selected examples that have each tag. The key None counts all of them."""
        return Counter(tag for example in self for tag in {None, *example.tags})


def compute_shard_bounds(example_count: int, repeats: int, is_gradual: bool) -> list[int]:
    """Return the index of each shard's first example, followed by `example_count`.

    With `is_gradual`, the first shards are small, so that their scores are available early.
    """
    full_size = min(max(example_count * repeats / _DEFAULT_SHARD_COUNT, _MIN_SHARD_SIZE), _MAX_SHARD_SIZE)
    bounds = [0]
    while (start := bounds[-1]) < example_count:
        gradual_size = max(start * repeats / _GRADUAL_SIZE_DIVISOR, INITIAL_SHARD_SIZE)
        shard_size = min(gradual_size, full_size) if is_gradual else full_size
        bounds.append(min(start + ceil(shard_size / repeats), example_count))
    return bounds


def _find_tagged_indexes(examples: Sequence[Example], tags: set[str]) -> list[int]:
    """Return the indexes of the examples that have any of `tags`. Raise `BadInput` for an unused tag."""
    dataset_tags: set[str] = set()
    indexes = []
    for index, example in enumerate(examples):
        dataset_tags.update(example.tags)
        if not tags.isdisjoint(example.tags):
            indexes.append(index)
    if unknown_tags := tags - dataset_tags:
        tag = min(unknown_tags)
        raise BadInput(f"no example has the tag {tag!r}. {format_suggestion(tag, sorted(dataset_tags))}")
    return indexes
