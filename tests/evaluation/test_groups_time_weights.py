import numpy as np
import pandas as pd
import pytest
import sklearn
from checks.support import (
    create_signal_data,
    create_spy_case,
    get_replicate_values,
    get_value,
    has_note,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, VotingClassifier
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import daskeval as de

GROUPS = np.random.default_rng(3).permutation(120) // 4
WEIGHTS = np.random.default_rng(4).exponential(size=120) ** 2
GROUP_SPLITS = [(np.flatnonzero(GROUPS < 20), np.flatnonzero(GROUPS >= 20))]
REFIT_CHECK_OPTIONS = {
    de.holdout: {},
    de.cross_validate: {"cv": 3},
    de.bootstrap: {"n_resamples": 3},
    de.y_randomization: {"cv": 3, "n_permutations": 2},
    de.learning_curve: {"cv": 3, "n_rows": [20, 40]},
}


@pytest.mark.parametrize("check", [de.holdout, de.cross_validate, de.bootstrap])
@pytest.mark.parametrize("threshold", [None, "f1"])
def test_groups_are_never_split(check, threshold):
    model, X, y = create_spy_case()
    check(
        model, X, y, groups=GROUPS, threshold=threshold, metrics="f1", **REFIT_CHECK_OPTIONS[check]
    )
    assert model.log
    for fit in model.log:
        row_counts = np.bincount(fit["rows"], minlength=120)
        assert (pd.Series(row_counts).groupby(GROUPS).nunique() == 1).all()


@pytest.mark.parametrize("check", REFIT_CHECK_OPTIONS)
def test_each_row_keeps_its_weight(check):
    model, X, y = create_spy_case()
    check(model, X, y, sample_weight=WEIGHTS, metrics="accuracy", **REFIT_CHECK_OPTIONS[check])
    assert model.log
    for fit in model.log:
        assert_array_equal(fit["weights"], WEIGHTS[fit["rows"]])


@pytest.mark.parametrize("groups", [None, np.arange(120) // 7, GROUPS])
@pytest.mark.parametrize("check", [de.holdout, de.cross_validate])
def test_training_rows_precede_test_rows(check, groups):
    model, X, y = create_spy_case()
    days = np.arange(120) // 3 if groups is not None else np.random.default_rng(0).permutation(120)
    time = pd.Timestamp("2024") + pd.to_timedelta(days, "W")
    result = check(
        model, X, y, time=time, groups=groups, metrics="accuracy", **REFIT_CHECK_OPTIONS[check]
    )
    rows = result.predictions
    folds = [fold.index for _, fold in rows.groupby("fold" if "fold" in rows else "split")]
    fits = sorted((fit["rows"] for fit in model.log), key=lambda train: days[train].max())
    for train, test in zip(fits, folds, strict=True):
        assert days[train].max() < days[test].min()
        assert groups is None or not set(groups[train]) & set(groups[test])
    assert result.slices["rows"].sum() == len(rows)
    assert result.slices["value"].str.startswith("202").all()


def test_a_splitter_may_not_split_groups_or_reverse_time():
    X, y = create_signal_data(120)
    with pytest.raises(ValueError, match="no group may be on both sides"):
        de.cross_validate(GaussianNB(), X, y, groups=GROUPS, cv=ms.KFold(3))
    with pytest.raises(ValueError, match="must come before"):
        de.cross_validate(GaussianNB(), X, y, time=np.arange(120), cv=ms.KFold(3))


def test_leave_one_group_out_has_a_pooled_auc():
    X, y = create_signal_data(120)
    groups, cv = 2 * (np.arange(120) // 20) + y, ms.LeaveOneGroupOut()
    result = de.cross_validate(GaussianNB(), X, y, groups=groups, cv=cv)
    scores = ms.cross_val_predict(GaussianNB(), X, y, groups=groups, cv=cv, method="predict_proba")
    assert get_value(result, "roc_auc", "n") == 0
    assert get_value(result.pooled, "roc_auc") == pytest.approx(
        metrics.roc_auc_score(y, scores[:, 1])
    )
    assert has_note(result, "groups")


def test_duplicate_rows_in_groups_do_not_narrow_a_confidence_interval():
    X, y = create_signal_data(60)
    model, indices = GaussianNB().fit(X, y), np.repeat(np.arange(60), 10)

    def compute_interval_width(*data, **options):
        table = de.score(model, *data, metrics="accuracy", **options).summary
        return (table["high"] - table["low"]).item()

    assert compute_interval_width(X[indices], y[indices], groups=indices) == pytest.approx(
        compute_interval_width(X, y), rel=0.1
    )


def prepend_scaler(model):
    return make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)


def create_weighted_model():
    model = LogisticRegression().set_fit_request(sample_weight=True)
    return model.set_score_request(sample_weight=True)


CLASS_WEIGHTS = [{0: 1, 1: weight} for weight in (0.3, 0.8, 1.25, 3)]
PARAM_GRID = {"logisticregression__class_weight": CLASS_WEIGHTS}
INNER_CV = ms.GroupKFold(3)
NESTED_MODELS = {
    "search": lambda wrap, create_model, scorer: ms.GridSearchCV(
        wrap(create_model()), PARAM_GRID, cv=INNER_CV, scoring=scorer("neg_log_loss")
    ),
    "search by score": lambda wrap, create_model, _: ms.GridSearchCV(
        wrap(create_model()), PARAM_GRID, cv=INNER_CV
    ),
    "search last": lambda wrap, create_model, _: wrap(
        ms.GridSearchCV(create_model(), {"class_weight": CLASS_WEIGHTS}, cv=INNER_CV)
    ),
    "calibration": lambda wrap, create_model, _: CalibratedClassifierCV(
        wrap(create_model()), cv=INNER_CV
    ),
    "tuned threshold": lambda _, create_model, scorer: ms.TunedThresholdClassifierCV(
        create_model(), cv=INNER_CV, scoring=scorer("f1"), thresholds=5
    ),
    "selection": lambda _, create_model, scorer: make_pipeline(
        RFECV(create_model(), cv=INNER_CV, scoring=scorer("accuracy"), step=2), create_model()
    ),
    "vote": lambda wrap, create_model, _: VotingClassifier(
        [("a", wrap(create_model()))], voting="soft"
    ),
    "one-vs-rest": lambda _, create_model, __: OneVsRestClassifier(create_model()),
}


@pytest.mark.parametrize("name", NESTED_MODELS)
def test_nested_models_get_groups_and_weights(name):
    """The reference is scikit-learn's own routing, with every request set explicitly."""
    X, y = create_signal_data(120, strength=1)
    ((train, test),) = GROUP_SPLITS
    with sklearn.config_context(enable_metadata_routing=True):
        reference = NESTED_MODELS[name](
            prepend_scaler,
            create_weighted_model,
            lambda n: metrics.get_scorer(n).set_score_request(sample_weight=True),
        )
        groups = {"groups": GROUPS[train]} if "GroupKFold" in repr(reference) else {}
        reference.fit(X[train], y[train], sample_weight=WEIGHTS[train], **groups)
    model = NESTED_MODELS[name](
        lambda last: make_pipeline(StandardScaler(), last), LogisticRegression, str
    )
    result = de.cross_validate(
        model, X, y, cv=GROUP_SPLITS, groups=GROUPS, sample_weight=WEIGHTS, interval="none"
    )
    assert_allclose(result.predictions["score"], reference.predict_proba(X[test])[:, 1], atol=1e-9)
    assert_array_equal(result.predictions["prediction"], reference.predict(X[test]))
    assert not has_note(result, "warning")


def test_a_search_over_adaboost_still_gets_its_weights():
    X, y = create_signal_data(120)
    ((train, test),) = GROUP_SPLITS
    pipeline = make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=3, random_state=0))
    search = ms.GridSearchCV(pipeline, {}, cv=2)
    result = de.cross_validate(
        search, X, y, cv=GROUP_SPLITS, sample_weight=WEIGHTS, interval="none"
    )
    reference = clone(pipeline).fit(
        X[train], y[train], adaboostclassifier__sample_weight=WEIGHTS[train]
    )
    assert_allclose(result.predictions["score"], reference.predict_proba(X[test])[:, 1])


def test_inner_folds_that_ignore_groups_get_a_note():
    X, y = create_signal_data(120)
    search = ms.GridSearchCV(GaussianNB(), {}, cv=2)
    assert has_note(de.holdout(search, X, y, groups=GROUPS), "inner folds ignore groups")
    assert not has_note(de.holdout(search, X, y), "inner folds")


@pytest.mark.parametrize(
    "wrap", [clone, make_pipeline, CalibratedClassifierCV, lambda m: ms.GridSearchCV(m, {})]
)
def test_a_model_that_cannot_take_weights_is_an_error(wrap):
    with pytest.raises(ValueError, match="KNeighborsClassifier cannot take it"):
        de.cross_validate(
            wrap(KNeighborsClassifier()), *create_signal_data(120), sample_weight=WEIGHTS
        )


def test_labels_are_permuted_within_stratified_folds_and_across_unstratified_ones():
    def count_distinct_fits(cv):
        model, X, y = create_spy_case()
        result = de.y_randomization(model, X, y, cv=cv, n_permutations=5)
        assert len(get_replicate_values(result, "roc_auc")) == 5
        return len({(fit["rows"].tobytes(), fit["y"].sum()) for fit in model.log})

    assert count_distinct_fits(3) == 3
    assert count_distinct_fits(ms.KFold(3)) > 3
