"""Builds the prediction strategies for a model and a table."""

from collections.abc import Callable, Sequence
from typing import Any

from daskeval.data.features import Features, take_rows
from daskeval.models.estimator_adapter import EstimatorAdapter, RawPredictions, Request
from daskeval.models.fast.argmax_labels import ArgmaxAdapter
from daskeval.models.fast.batched import BatchedStrategy
from daskeval.models.fast.independence import IndependenceVerifier, is_row_independent
from daskeval.models.fast.linear import LinearStrategy, is_linear
from daskeval.models.fast.preprocessing import CachedTransform, PreprocessedStrategy, Strategy
from daskeval.models.fast.trees.converters import get_tree_converter
from daskeval.models.fast.trees.strategy import TreeStrategy
from daskeval.models.perturbations import Perturbation
from daskeval.models.recognition import UnsupportedError, flatten_pipeline

_MAX_CACHED_CELLS, _BLOCK_CELLS = 2**24, 2**22
_MAX_UNPROBED_ROWS, _PROBE_ROWS = 8192, 256


def build_within_memory(build: Callable[[Features], Strategy], X: Features, model: Any) -> Strategy:
    """The strategy for all of X, or for blocks of rows if its cache would be much larger than X."""
    if X.shape[0] <= _MAX_UNPROBED_ROWS:
        return build(X)
    probe = build(take_rows(X, slice(_PROBE_ROWS)))
    if probe.cell_count * X.shape[0] / _PROBE_ROWS <= max(_MAX_CACHED_CELLS, 3 * X.size):
        return build(X)
    if not is_row_independent(model):
        raise UnsupportedError
    return _BlockwiseStrategy(build, X, probe)


class _BlockwiseStrategy:
    """Builds a strategy for each block of rows on every call, and caches none."""

    def __init__(self, build: Callable[[Features], Strategy], X: Features, probe: Strategy) -> None:
        self._build, self._X = build, X
        self._probe = probe  # Keeps the converted trees alive, so that all blocks reuse them.
        self.cell_count = probe.cell_count

    def predict(self, perturbations: list[Perturbation], request: Request) -> list[RawPredictions]:
        X, block_rows = self._X, max(_BLOCK_CELLS * _PROBE_ROWS // self.cell_count, _PROBE_ROWS)
        blocks = []
        for start in range(0, X.shape[0], block_rows):
            rows = slice(start, start + block_rows)
            block_perturbations = [
                perturbation.select_rows(X, rows) for perturbation in perturbations
            ]
            blocks.append(self._build(take_rows(X, rows)).predict(block_perturbations, request))
        return [RawPredictions.concat(parts) for parts in zip(*blocks, strict=True)]


def count_trees(model: Any) -> int:
    estimator = flatten_pipeline(model)[-1]
    converter = get_tree_converter(estimator)
    return converter.count_trees(estimator) if converter else 0


def build_tree_strategy(adapter: EstimatorAdapter, notes: list[str], X: Features) -> Strategy:
    *steps, estimator = flatten_pipeline(adapter.model)
    if (converter := get_tree_converter(estimator)) is None:
        raise UnsupportedError
    steps += converter.list_encoders(estimator)
    transforms, table = _cache_transforms(steps, X, adapter)
    if len(transforms) < len(steps):
        raise UnsupportedError
    return PreprocessedStrategy(transforms, TreeStrategy(estimator, converter, table))


def build_column_strategy(adapter: EstimatorAdapter, notes: list[str], X: Features) -> Strategy:
    """Caches column-wise preprocessing, and a linear model's terms of the unperturbed columns."""
    from sklearn.pipeline import make_pipeline

    steps = flatten_pipeline(adapter.model)
    transforms, table = _cache_transforms(steps[:-1], X, adapter)
    steps = steps[len(transforms) :]
    if len(steps) == 1 and is_linear(steps[0]):
        return LinearStrategy(steps[0], transforms, X)
    if not transforms:
        raise UnsupportedError
    suffix = EstimatorAdapter(make_pipeline(*steps) if steps[1:] else steps[0], adapter.classes)
    return PreprocessedStrategy(transforms, build_batched_strategy(suffix, notes, table))


def build_batched_strategy(adapter: EstimatorAdapter, notes: list[str], X: Features) -> Strategy:
    verifier = None if is_row_independent(adapter.model) else IndependenceVerifier(adapter, X)
    return BatchedStrategy(ArgmaxAdapter(adapter, notes), X, verifier)


def _cache_transforms(
    steps: Sequence[Any], X: Features, adapter: EstimatorAdapter
) -> tuple[list[CachedTransform], Features]:
    """The longest prefix of `steps` whose column dependencies are known, and its output."""
    transforms, convert_container = [], adapter.convert_container
    for step in steps:
        try:
            transforms.append(CachedTransform(step, X, convert_container))
        except UnsupportedError:
            break
        X, convert_container = transforms[-1].output, None
    return transforms, X
