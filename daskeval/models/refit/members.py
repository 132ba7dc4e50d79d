"""Lists the estimators that were fitted as part of a model."""

from collections.abc import Iterator
from typing import Any

from daskeval.models import inspection
from daskeval.models.inspection import is_fitted, is_frozen, is_instance_of

# Where meta-estimators keep their fitted clones.
_FITTED_ATTRIBUTES = (
    *("best_estimator_", "calibrated_classifiers_", "estimators_", "estimator_"),
    *("final_estimator_", "transformers_"),
)


def iter_fitted_estimators(value: Any, enter_ensembles: bool = True) -> Iterator[Any]:
    """The fitted estimators that a refit would replace, at any depth.

    `enter_ensembles` includes the members of bagging and boosting ensembles, which reweight rows.
    """
    children: Any = ()
    if isinstance(value, list | tuple):
        children = value
    elif is_instance_of(value, "sklearn", "_CalibratedClassifier"):
        children = [value.estimator]
    elif hasattr(value, "get_params") and not isinstance(value, type) and not is_frozen(value):
        if is_fitted(value):
            yield value
        children = _list_children(value, enter_ensembles)
    for child in children:
        yield from iter_fitted_estimators(child, enter_ensembles)


def _list_children(estimator: Any, enter_ensembles: bool) -> list[Any]:
    library = inspection.get_library(type(estimator))
    if is_instance_of(estimator, "sklearn", "BaseEnsemble"):
        # All members are clones of one estimator.
        return list(getattr(estimator, "estimators_", [])[:1]) if enter_ensembles else []
    if is_instance_of(estimator, "dask_ml", "Incremental", "BaseIncrementalSearchCV"):
        return []  # Their refits call partial_fit as the original fit did.
    # A user's class supplies the fit arguments of its own clones again in a refit.
    if library in {"sklearn", "imblearn"} or inspection.is_search(estimator):
        attributes = vars(estimator)
        if clones := [attributes[name] for name in _FITTED_ATTRIBUTES if name in attributes]:
            return clones
        if not inspection.is_pipeline(estimator) and is_fitted(estimator) is False:
            return []
    return list(estimator.get_params(deep=False).values())
