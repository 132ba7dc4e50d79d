"""The training and test sets as one table labelled by set, and the default classifier of it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri
from sklearn.ensemble import HistGradientBoostingClassifier

from daskeval.data import encoding
from daskeval.data.encoding import EncodedFeature
from daskeval.data.features import Array, Features, stack_rows
from daskeval.data.labels import Classes
from daskeval.data.targets import Targets
from daskeval.data.token_scores import compute_token_scores
from daskeval.metrics import (
    LabeledPredictions,
    compute_metrics,
    compute_stability_index,
    resolve_metrics,
)

# 0 is the training set, and 1 the test set.
DOMAIN_CLASSES = Classes((0, 1), 1)
# A row with more duplicates than this is a common pattern, whose frequency may be the drift.
_MAX_DUPLICATES = 40
_MIN_ROWS_FOR_EARLY_STOPPING = 30
_MISSING_SENTINEL = -1e301
_MAX_SHIFTED_FEATURES = 100


@dataclass(frozen=True)
class DomainMetadata:
    """The part of a `DomainDataset` that the client fetches."""

    features: list[EncodedFeature]
    # One row for each of `features`.
    statistics: pd.DataFrame
    id_indices: list[int]
    shared_group_count: int
    has_duplicates: bool
    # The index in the table of a score that summarizes the sparse features not in `features`.
    summary_index: int | None


@dataclass(frozen=True)
class DomainDataset:
    table: Features
    targets: Targets
    # The same labels, with the rows that must stay in one fold as groups.
    split_targets: Targets
    metadata: DomainMetadata


def build_domain_dataset(
    train: Features,
    test: Features,
    train_targets: Targets,
    test_targets: Targets,
    names: tuple[Hashable, ...],
    encodes_features: bool,
    fold_count: int,
) -> DomainDataset:
    train_count, tables = train.shape[0], [train, test]
    if not all(hasattr(table, "iloc") for table in tables):
        tables = [np.asarray(table) if hasattr(table, "iloc") else table for table in tables]
    X = stack_rows(tables)
    domains = (np.arange(X.shape[0]) >= train_count).astype(np.int8)
    series = encoding.extract_feature_series(X, _select_features(X, domains))
    matrix, features = encoding.encode_features(series, names, train_count)
    groups, shared_group_count = _merge_groups(train_targets, test_targets)
    targets = Targets(len(domains), domains, DOMAIN_CLASSES.labels, groups=groups)
    id_indices = [feature.feature_index for feature in features if feature.feature_type == "id"]
    compared_columns = sorted(set(range(len(names))) - set(id_indices) or id_indices)
    units = _assign_split_units(encoding.hash_rows(X, compared_columns), groups, fold_count)
    aucs = [_compute_feature_auc(matrix, domains, feature) for feature in features]
    pairs = ((values.iloc[:train_count], values.iloc[train_count:]) for values in series.values())
    stability_indices = [compute_stability_index(*pair) for pair in pairs]
    is_id = [feature.feature_type == "id" for feature in features]
    statistics = pd.DataFrame({"auc": aucs, "psi": stability_indices, "id_like": is_id})
    # Boosting accepts missing values, but fails on a feature that is all missing in some fold.
    numeric = [index for f in features if not f.is_categorical for index in f.output_indices]
    matrix[:, numeric] = np.nan_to_num(matrix[:, numeric], nan=_MISSING_SENTINEL)
    summary_index = None
    if encodes_features and len(series) < len(names):
        summary_index = matrix.shape[1]
        other_features = X[:, sorted(set(range(len(names))) - set(series))]
        matrix = np.column_stack([matrix, _summarize_features(other_features, domains, units)])
    if not encodes_features:
        features = [replace(f, output_indices=(f.feature_index,)) for f in features]
    has_duplicates = not np.array_equal(np.asarray(units), np.asarray(groups))
    metadata = DomainMetadata(
        features, statistics, id_indices, shared_group_count, has_duplicates, summary_index
    )
    table = matrix if encodes_features else X
    return DomainDataset(table, targets, replace(targets, groups=units), metadata)


def _select_features(X: Features, domains: Array) -> list[int]:
    """All, or of a wide sparse table the densest and those that differ significantly."""
    selected_indices = encoding.select_feature_indices(X)
    if not hasattr(X, "nnz") or len(selected_indices) == X.shape[1]:
        return selected_indices
    contrast = np.where(domains, 1 / domains.sum(), -1 / (len(domains) - domains.sum()))
    z_scores = np.zeros(X.shape[1])
    for values in (csr_array(X, dtype=float), csr_array(X != 0, dtype=float)):
        errors = np.sqrt(values.power(2).T @ contrast**2)
        # The pooled error too, since a few rows of the smaller set can make the first one tiny.
        pooled_errors = np.sqrt(values.power(2).mean(axis=0) * (contrast**2).sum())
        errors = np.maximum(np.maximum(errors, pooled_errors), np.finfo(float).tiny)
        z_scores = np.fmax(z_scores, np.abs(values.T @ contrast) / errors)
    # Bonferroni, so that without drift the selection does not depend on the sets.
    top_indices = np.argsort(-z_scores, kind="stable")[:_MAX_SHIFTED_FEATURES]
    shifted_indices = top_indices[z_scores[top_indices] > -ndtri(0.001 / X.shape[1])]
    return sorted({*selected_indices, *shifted_indices.tolist()})


def _summarize_features(X: Features, domains: Array, units: Array | None) -> Array:
    """One out-of-fold score for many sparse features, each too rare to show drift alone."""
    folds = (np.arange(len(domains)) if units is None else units) % 5
    return compute_token_scores(X, domains, 2, folds, select=False)[:, 1]


def _merge_groups(train: Targets, test: Targets) -> tuple[Array | None, int]:
    """Group codes over both sets, and the number of groups that occur in both."""
    if train.group_hashes is None or test.group_hashes is None:
        return None, 0
    hashes = train.group_hashes[train.groups], test.group_hashes[test.groups]
    shared_count = len(np.intersect1d(train.group_hashes, test.group_hashes))
    return pd.factorize(np.concatenate(hashes))[0].astype(np.int32), shared_count


def _assign_split_units(hashes: Array, groups: Array | None, fold_count: int) -> Array | None:
    """Keep duplicates in one fold: across folds, their opposite labels push the AUC below 0.5."""
    row_count, patterns = len(hashes), pd.factorize(hashes)[0]
    is_rare = np.bincount(patterns)[patterns] <= min(_MAX_DUPLICATES, row_count // (4 * fold_count))
    units = pd.factorize(np.where(is_rare, patterns, row_count + np.arange(row_count)))[0]
    if groups is None:
        return units.astype(np.int32) if units.max() + 1 < row_count else None
    edges = (groups, units + groups.max() + 1)
    graph = coo_array((np.ones(row_count), edges), shape=(2 * row_count,) * 2)
    components = pd.factorize(connected_components(graph, directed=False)[1][groups])[0]
    # Duplicates can connect all groups into one component; then only the groups are kept together.
    fits_in_fold = np.bincount(components).max() * fold_count <= row_count
    return components.astype(np.int32) if fits_in_fold else groups


def _compute_feature_auc(matrix: Array, domains: Array, feature: EncodedFeature) -> float:
    """How well the feature's order alone separates the sets; categories have no order."""
    if feature.is_categorical or len(feature.output_indices) > 1:
        return np.nan
    scores = np.nan_to_num(matrix[:, feature.output_indices[0]], nan=_MISSING_SENTINEL)
    labeled_rows = LabeledPredictions(domains, DOMAIN_CLASSES.labels, 1, scores=scores)
    auc = float(compute_metrics(labeled_rows, resolve_metrics("roc_auc", 2))[0])
    return max(auc, 1 - auc)


def create_domain_classifier(
    features: list[EncodedFeature], min_rows: int, has_summary: bool
) -> Any:
    """`min_rows` is the row count of the smaller set."""
    stops_early = min_rows >= _MIN_ROWS_FOR_EARLY_STOPPING
    is_categorical = [f.is_categorical for f in features for _ in f.output_indices]
    return HistGradientBoostingClassifier(
        learning_rate=0.2,
        max_iter=300 if stops_early else 20,
        # On easily separable sets, the loss keeps decreasing long after the AUC has converged.
        tol=0.005,
        # Each category needs a bin of its own.
        max_bins=255 if any(is_categorical) else 63,
        min_samples_leaf=int(np.clip(min_rows // 10, 2, 20)),
        categorical_features=is_categorical + [False] * has_summary,
        early_stopping=stops_early,
        validation_fraction=0.15,
    )
