"""Mutated rules, metric names and manifests give a result or a ValueError that names the input."""

import json
import math
import random

import pytest
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB

import daskeval as de
from daskeval.cli import main
from daskeval.cli.gate import evaluate_requirements
from daskeval.cli.requirements import parse_requirements
from daskeval.metrics import resolve_metrics

# A multiple of each test's number of examples.
SCALES = [1, pytest.param(40, marks=pytest.mark.slow)]
METRIC_NAMES = ["roc_auc", "f1_macro", "neg_log_loss", "recall@fpr=0.01", "precision@top=0.5"]
RULES = ["pass", "new:pass", "roc_auc.low>=0.8", "new-prod:accuracy.p_value<1e-2", "holdout.n>0"]
RULES += ["leakage.shared_rows<=0", "new:holdout.recall@fpr=0.01.high>-.5"]
TOKENS = [*".:-<>=@ _eE+019\n\0é٣²\udcff", "nan", "inf", "1e-320", "1e999", "pass", "new", "prod"]
TOKENS += ["leakage.", "bootstrap.", ".estimate", "difference", " " * 5000, "9" * 5000, "a." * 500]
JSON_VALUES = [None, True, -1, 0, 10**12, 10**30, 1e308, "", "x", "\udcff", "../x", [], {}]
JSON_VALUES += [[None], [[]], {"x": 1}, [0, 10**12, 1], [0, 1, 0], "U2000000000", "category"]
JSON_VALUES += ["datetime64[s]", "(999999999,)f8", json.loads("[" * 600 + "]" * 600)]
JSON_VALUES += [
    {"$type": tag, "value": value}
    for tag in ("fraction", "decimal", "float", "timestamp", "period", "dict", "uuid", "unknown")
    for value in ("1e999999999", "1/0", [[[], 1]])
]


def mutate_text(rng, text):
    for _ in range(rng.randint(0, 3)):
        start = rng.randint(0, len(text))
        text = text[:start] + rng.choice(["", *TOKENS]) + text[start + rng.choice([0, 0, 1, 5]) :]
    return text


def mutate_json(rng, node):
    """Replace or delete one value, found by a random descent."""
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85:
        mutate_json(rng, node[key])
    elif rng.random() < 0.15:
        del node[key]
    else:
        node[key] = rng.choice(JSON_VALUES)


@pytest.fixture(scope="module")
def report():
    models = {"new": GaussianNB(), "prod": GaussianNB(var_smoothing=1)}
    X, y = make_classification(100, 4, random_state=0)
    return de.evaluate(models, X, y, checks=["holdout", "leakage"], interval_resamples=20)


@pytest.mark.parametrize("scale", SCALES)
def test_mutated_rules(scale, report):
    rng, accepted_count = random.Random(0), 0
    for _ in range(250 * scale):
        text = mutate_text(rng, rng.choice(RULES))
        try:
            rules = parse_requirements([text], ["new", "prod"])
        except ValueError as error:
            assert str(error).startswith(f"--require {text!r}: ")  # noqa: PT017
            continue
        accepted_count += 1
        for result in evaluate_requirements(rules, report, ["new", "prod"]):
            assert not result.met or rules[0].operator is None or math.isfinite(result.value)
    assert accepted_count > 25


@pytest.mark.parametrize("scale", SCALES)
def test_mutated_metric_names(scale):
    rng, accepted = random.Random(0), {}
    for _ in range(500 * scale):
        name = mutate_text(rng, rng.choice(METRIC_NAMES))
        try:
            (accepted[name],) = resolve_metrics(name, 2)
        except ValueError as error:
            assert repr(name) in str(error)  # noqa: PT017
    result = de.score_predictions(
        [0, 1, 0, 1] * 5, y_score=[0.1, 0.9, 0.6, 0.4] * 5, metrics=accepted, interval_resamples=20
    )
    assert len(accepted) > len(METRIC_NAMES)
    for name, estimate in zip(result.summary["metric"], result.summary["estimate"], strict=True):
        assert accepted[name].bounds[0] <= estimate <= accepted[name].bounds[1], name


@pytest.mark.parametrize("scale", SCALES)
def test_mutated_manifests(scale, report, tmp_path, capsys):
    path, rng = report.save(tmp_path) / "daskeval.json", random.Random(0)
    # Without checksums, which would reject every mutation.
    original = {k: v for k, v in json.loads(path.read_text()).items() if "sha256" not in k}
    for _ in range(15 * scale):
        manifest = json.loads(json.dumps(original))
        mutate_json(rng, manifest["report"] if rng.random() < 0.9 else manifest)
        path.write_text(json.dumps(manifest))
        status = main(["show", str(tmp_path), *rng.choice([[], ["--json"]])])
        message = capsys.readouterr().err
        assert status == 0 or (status == 2 and str(tmp_path) in message), message
