"""Results of every check in any size, with synthetic numbers in the real tables' shapes."""

from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy.stats import norm

from daskeval.checks.registry import PRESENTATIONS
from daskeval.report.report import Report
from daskeval.result import Result

METRICS = ("accuracy", "precision", "recall", "specificity", "f1", "roc_auc")
SPECIAL_NAMES = (
    "<img src=x onerror=window.ran=1>",
    "_hidden",
    r"$\nosuch{$ 5",
    "신용 점수 모형 (2024년 재학습)",
    "</script><script>window.ran=1</script>",
    "=HYPERLINK(1) gradient_boosting_with_a_very_long_name_tuned_on_the_second_quarter_data",
)


class SampleFactory:
    def __init__(self, models=("logistic", "forest"), classes=("no", "yes"), columns=None):
        self.models, self.classes = list(models), list(classes)
        self.columns = list(columns or (f"column_{i}" for i in range(8)))
        self.curve_classes = self.classes if len(self.classes) > 2 else self.classes[1:]
        self.rng = np.random.default_rng(0)

    def create_grid(self, **keys):
        keys = {"model": self.models, **keys}
        return pd.DataFrame(list(product(*keys.values())), columns=list(keys))

    def add_estimates(self, table, mean=0.82, std=0.04, column="estimate"):
        values = mean + self.rng.normal(0, std, len(table))
        return table.assign(**{column: values}, low=values - 0.03, high=values + 0.025)

    def create_summary(self, mean=0.82, metric=METRICS, std=0.04, **keys):
        table = self.add_estimates(self.create_grid(metric=metric, **keys), mean, std)
        return table.assign(std=0.012, interval="t", n=5)

    def create_replicates(self, summary, count, mean=None):
        keys = [c for c in ("model", "metric", "method", "noise", "feature") if c in summary]
        table = summary.loc[summary.index.repeat(count)].reset_index(drop=True)
        means = table["estimate"] if mean is None else mean
        values = means + self.rng.normal(0, 0.015, len(table))
        return table[keys].assign(replicate=table.index % count, value=values)

    def create_result(self, check, summary, replicates=None, **tables):
        info = {"classes": self.classes, "rows": 20_000_000, "confidence_level": 0.95}
        info["pos_label"] = self.classes[1] if len(self.classes) == 2 else None
        info["threshold"] = dict.fromkeys(self.models, 0.5)
        replicates = self.create_replicates(summary, 5) if replicates is None else replicates
        notes = [f"The column {self.columns[0]} was not perturbed."]
        presentation = PRESENTATIONS[check]
        return Result(check, summary, replicates, notes, tables, info, presentation=presentation)

    def create_score_tables(self):
        points = np.linspace(0, 1, 400) ** 2
        roc = self.create_grid(**{"class": self.curve_classes}, fpr=points)
        separation = np.repeat(self.rng.uniform(0.8, 2.5, len(roc) // 400), 400)
        tpr = norm.cdf(norm.ppf(roc["fpr"]) + separation)
        roc = roc.assign(threshold=1 - roc["fpr"], tpr=tpr, low=tpr**1.15, high=tpr**0.85)
        precision = roc["tpr"] / (roc["tpr"] + 3 * roc["fpr"])
        cells = self.create_grid(truth=self.classes, predicted=self.classes)
        is_correct = cells["truth"] == cells["predicted"]
        bins = self.create_grid(
            **{"class": self.curve_classes}, mean_score=np.linspace(0.05, 0.95, 10)
        )
        slices = self.create_grid(by=self.columns[:2], value=[*"abc", "(0.5, 7]"], metric=METRICS)
        tables = {
            "confusion": cells.assign(
                count=self.rng.integers(9, 900, len(cells)) * (1 + 40 * is_correct)
            ),
            "roc": roc,
            "precision_recall": roc[["model", "class"]].assign(recall=tpr, precision=precision),
            "calibration": self.add_estimates(bins, bins["mean_score"], 0.02, "observed").assign(
                rows=50
            ),
            "slices": self.add_estimates(slices).assign(rows=120, interval="t"),
        }
        if len(self.classes) > 2:
            tables["per_class"] = self.create_summary(**{"class": self.classes}).assign(rows=100)
        else:
            thresholds = self.create_grid(metric=["precision", "recall"], threshold=points)
            precision_values = thresholds["threshold"] ** 0.4
            tables["threshold"] = thresholds.assign(
                value=precision_values.where(
                    thresholds["metric"] == "precision", 1 - precision_values**6
                )
            )
            gains = self.create_grid(band=range(1, 11))
            tables["gains"] = gains.assign(rows=50, lift=3.0, captured=(gains["band"] / 10) ** 0.5)
        pairs = [(*pair, metric) for pair in combinations(self.models, 2) for metric in METRICS]
        if pairs:
            table = pd.DataFrame(pairs, columns=["model_a", "model_b", "metric"])
            table = self.add_estimates(table, 0, column="difference")
            tables["comparison"] = table.assign(p_value=0.01, p_adjusted=0.04, test="delong")
        return tables

    def create_results(self):
        auc = ["roc_auc"]
        methods = self.create_summary(method=["apparent", "oob", ".632", ".632+"])
        truth = self.create_summary(metric=auc).assign(null_mean=0.5, p_value=0.01)
        adversary = self.add_estimates(pd.DataFrame({"model": ["adversary"], "metric": auc}), 0.7)
        columns = self.add_estimates(pd.DataFrame({"feature": self.columns}), 0.6, 0.08, "auc")
        columns["id_like"] = columns.index == 0
        importances = columns.assign(importance=columns["auc"] - 0.55, std=0.01, psi=0.1)
        noise = self.create_summary(noise=[0.05, 0.1, 0.5]).assign(baseline=0.9)
        noise["drop"] = noise["baseline"] - noise["estimate"]
        feature_counts = self.create_summary(n_features=sorted({1, 2, 4, len(self.columns)}))
        splits = self.create_summary(split=["validation", "test"])
        leakage_summary = pd.DataFrame(
            {"model": ["data"], "metric": ["best_column_auc"], "estimate": [0.8]}
        )
        results = [
            self.create_result("score", self.create_summary(), **self.create_score_tables()),
            self.create_result(
                "holdout",
                splits.assign(selected=splits["model"] == self.models[-1]),
                **self.create_score_tables(),
            ),
            self.create_result(
                "cross_validate",
                self.create_summary(),
                pooled=self.create_summary(),
                **self.create_score_tables(),
            ),
            self.create_result(
                "bootstrap",
                methods,
                self.create_replicates(methods[methods["method"] == "oob"], 200),
            ),
            self.create_result(
                "y_randomization", truth, self.create_replicates(truth, 99, mean=0.5)
            ),
            self.create_result(
                "adversarial_validation", adversary.assign(p_value=1e-5), features=importances
            ),
            self.create_result("perturbation_test", noise),
            self.create_result(
                "permutation_importance", self.create_summary(0.01, auc, feature=self.columns)
            ),
            self.create_result(
                "feature_curve", feature_counts.assign(selected=feature_counts["n_features"] == 4)
            ),
            self.create_result(
                "learning_curve",
                self.create_summary(n_rows=[50, 200, 800], split=["training", "validation"]),
            ),
            self.create_result("leakage", leakage_summary, features=columns),
        ]
        return {result.check: result for result in results}

    def create_report(self):
        verdicts = self.create_grid(check=["score", "bootstrap"])
        verdicts["status"] = np.resize(["pass", "warn", "fail", "skipped"], len(verdicts))
        verdicts["reason"] = f"The AUC is 0.82 [0.79, 0.85], most of it from {self.columns[0]}."
        verdicts["question"] = "Is it accurate by " + verdicts["check"] + "?"
        verdicts["subject"] = "this model"
        info = {
            "versions": {"daskeval": "0.1.0"},
            "random_state": 7,
            "data": {"train": {"rows": 20_000_000, "columns": len(self.columns)}},
            "models": dict.fromkeys(self.models, "Classifier()"),
            "settings": {"by": self.columns[:2]},
            "seconds": 12.5,
            "cost": [{"check": "bootstrap", "fits": 201, "predictions": 1_201}],
        }
        return Report(self.create_results(), verdicts, info, ["A note on the run."])


def create_large_report():
    """Six models, 20 classes and 500 columns, with names that could be parsed as markup."""
    classes = [*SPECIAL_NAMES, *(f"등급 {i}" for i in range(14))]
    columns = [
        *SPECIAL_NAMES,
        *(f"average_monthly_spend_on_the_card_in_month_{i}" for i in range(494)),
    ]
    return SampleFactory(SPECIAL_NAMES, classes, columns).create_report()


def assert_results_equal(result, expected):
    assert list(result.all_tables) == list(expected.all_tables)
    for name, table in expected.all_tables.items():
        pd.testing.assert_frame_equal(result.all_tables[name], table, check_exact=True)
    for name in ("check", "notes", "info", "partial", "presentation"):
        assert getattr(result, name) == getattr(expected, name)
