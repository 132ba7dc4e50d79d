"""Routes sample_weight and groups from a model's fit to the nested estimators that use them."""

import inspect
from annotationlib import Format
from collections.abc import Mapping
from typing import Any, NamedTuple

import sklearn
from sklearn.metrics import get_scorer

from daskeval.models import inspection
from daskeval.models.inspection import is_frozen, is_instance_of, is_pipeline, is_search

_WEIGHTS, _GROUPS = "sample_weight", "groups"
# These forward sample_weight to members whose fit has a parameter of that name.
_FORWARDERS = ("BaseSearchCV", "CalibratedClassifierCV", "VotingClassifier", "StackingClassifier")
# These forward nothing without scikit-learn's metadata routing.
_ROUTERS = ("OneVsRestClassifier", "OneVsOneClassifier", "BaseThresholdClassifier")


class FitRouting(NamedTuple):
    """The keywords of fit, and whether they rely on metadata routing."""

    weight_keyword: str | None
    group_keyword: str | None
    uses_routing: bool


def configure_metadata_routing(model: Any, weighted: bool, grouped: bool) -> FitRouting:
    """If routing is needed, this sets the metadata requests of the estimators nested in `model`."""
    estimators = list(inspection.iter_estimators(model))
    weights = _get_weight_keyword(model) if weighted else None
    splitter_count = sum(map(_splits_by_group, estimators)) if grouped else 0
    groups = _get_group_keyword(model) if grouped else None
    is_direct = (weights or not weighted) and splitter_count <= (groups is not None)
    if is_direct and not sklearn.get_config()["enable_metadata_routing"]:
        return FitRouting(weights, groups, uses_routing=False)
    has_adaboost = any(is_instance_of(e, "sklearn", "AdaBoostClassifier") for e in estimators)
    if weighted and is_search(model) and has_adaboost:
        # AdaBoost rejects routing, so its fits receive the weights and the search's scorers do not.
        return FitRouting(_get_weight_keyword(model.estimator), groups, uses_routing=False)
    with sklearn.config_context(enable_metadata_routing=True):
        for estimator in estimators if weighted else ():
            _request_weights(estimator)
    groups = _GROUPS if splitter_count or groups else None
    return FitRouting(_WEIGHTS if weighted else None, groups, uses_routing=True)


def _get_fit_parameters(model: Any) -> Mapping[str, inspect.Parameter]:
    # Annotations may name what is imported only for type checkers.
    return inspect.signature(model.fit, annotation_format=Format.FORWARDREF).parameters


def _list_members(wrapper: Any) -> list[Any]:
    named_members = [member for _, member in getattr(wrapper, "estimators", ())]
    members = [
        *named_members,
        *(getattr(wrapper, name, None) for name in ("estimator", "final_estimator")),
    ]
    return [m for m in members if hasattr(m, "fit") and not is_frozen(m)]


def _get_weight_keyword(model: Any) -> str | None:
    """The keyword of fit that takes the weights, or None if they need metadata routing."""
    if is_pipeline(model):
        if any(hasattr(step, "fit_resample") for _, step in model.steps):
            raise _create_weight_error("a pipeline that resamples")
        name, final_estimator = model.steps[-1]
        keyword = _get_weight_keyword(final_estimator)
        return keyword and f"{name}__{keyword}"
    if is_instance_of(model, "dask_ml", "ParallelPostFit", "DaskBaseSearchCV"):
        return _get_weight_keyword(model.estimator)
    if is_instance_of(model, "sklearn", *_FORWARDERS, *_ROUTERS):
        keywords = {_get_weight_keyword(member) for member in _list_members(model)}
        forwards = is_instance_of(model, "sklearn", *_FORWARDERS) and keywords <= {_WEIGHTS}
        return _WEIGHTS if forwards else None
    parameters = _get_fit_parameters(model).values()
    if not any(p.kind is p.VAR_KEYWORD or p.name == _WEIGHTS for p in parameters):
        raise _create_weight_error(type(model).__name__)
    return _WEIGHTS


def _create_weight_error(description: str) -> ValueError:
    return ValueError(
        f"sample_weight must reach the fit, but {description} cannot take it. Choose a model whose "
        "fit has sample_weight, or fit it yourself and call score with the weights."
    )


def _splits_by_group(estimator: Any) -> bool:
    return is_instance_of(getattr(estimator, "cv", None), "sklearn", "GroupsConsumerMixin")


def _get_group_keyword(model: Any) -> str | None:
    if is_pipeline(model):
        name, final_estimator = model.steps[-1]
        keyword = _get_group_keyword(final_estimator)
        return keyword and f"{name}__{keyword}"
    has_parameter = _GROUPS in _get_fit_parameters(model)
    return _GROUPS if has_parameter or (is_search(model) and _splits_by_group(model)) else None


def _request_weights(estimator: Any) -> None:
    """Request sample_weight for predictors and scorers, unless the user has set a request."""
    for method in ("fit", "score"):
        if (set_request := getattr(estimator, f"set_{method}_request", None)) is not None:
            requests = getattr(estimator._get_metadata_request(), method).requests
            if requests.get(_WEIGHTS, False) is None:
                set_request(sample_weight=hasattr(estimator, "predict"))
            elif isinstance(alias := requests.get(_WEIGHTS), str) and alias.isidentifier():
                set_request(sample_weight=True)  # A run has one weight vector, under this name.
    scoring = getattr(estimator, "scoring", None)
    defaults_to_accuracy = is_instance_of(estimator, "sklearn", "RFECV", "LogisticRegressionCV")
    if defaults_to_accuracy and scoring in (None, "warn"):
        scoring = "accuracy"  # Only an explicit scorer can request metadata.
    if scoring is not None and hasattr(estimator, "cv") and hasattr(estimator, "set_params"):
        estimator.set_params(scoring=_create_weighted_scorers(scoring))


def _create_weighted_scorers(scoring: Any) -> Any:
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _create_weighted_scorers(item) for name, item in scoring.items()}
    scorer = get_scorer(scoring)
    if not hasattr(scorer, "set_score_request"):
        return scorer
    return scorer.set_score_request(sample_weight=scorer._accept_sample_weight())


def has_default_inner_cv(model: Any) -> bool:
    """Whether a nested estimator has an integer or default cv, which ignores groups and time."""
    return any(
        hasattr(estimator, "fit")
        and isinstance(getattr(estimator, "cv", ""), int | None)
        and not is_frozen(getattr(estimator, "estimator", None))
        for estimator in inspection.iter_estimators(model)
    )
