"""The fitted models and the test rows of a check whose subject is "fitted_model"."""

from daskeval.evaluation.context.dataset import RowSubset
from daskeval.evaluation.operations.rare_classes import omit_singleton_classes
from daskeval.evaluation.operations.scoring import Scorer
from daskeval.evaluation.operations.splitting import split_holdout
from daskeval.evaluation.operations.training import TestSetup, create_fitted_node, create_learners

HOLDOUT_FRACTION = 0.2


def create_test_setup(scorer: Scorer, with_baseline: bool = False) -> TestSetup:
    """A check that runs by itself scores the given models on X.

    Inside `evaluate`, unfitted models are first fitted on the training rows, and all are scored
    on the test set or a hold-out.
    """
    context, test = scorer.context, scorer.context.labelled_test
    if not context.in_evaluate:
        models = {spec.name: create_fitted_node(context, spec) for spec in context.model_specs}
        return TestSetup(models, context.train.select_all_rows())
    if test is not None:
        train_rows, test_rows = context.train.select_all_rows(), test.select_all_rows()
        scorer.notes.append("Scored on the test set.")
    else:
        omit_singleton_classes(scorer)
        parts = split_holdout(context, HOLDOUT_FRACTION)
        train_rows, test_rows = (RowSubset(context.train, *parts[p]) for p in ("train", "test"))
        scorer.notes.append(
            f"With no labelled test set, {test_rows.row_count:,} rows were held out from the fit "
            "and scored."
        )
    specs = context.model_specs
    models = {spec.name: create_fitted_node(context, spec) for spec in specs if spec.is_fitted}
    unfitted_specs = [spec for spec in specs if not spec.is_fitted]
    for learner in create_learners(
        scorer, with_baseline, unfitted_specs, has_test_set=test is not None
    ):
        rows = learner.select_rows(train_rows.positions, train_rows.row_count)
        models[learner.name] = learner.fit_model(rows, "holdout-fit" if test is None else "fit")
    names = [*(spec.name for spec in specs), context.baseline]
    return TestSetup({name: models[name] for name in names if name in models}, test_rows)
