"""``daskeval show``: a saved report."""

from argparse import Namespace
from typing import Any

from daskeval.checks.registry import ALL_CHECKS, resolve_check
from daskeval.cli.cluster import CommandCluster
from daskeval.cli.console import Console
from daskeval.cli.output import finish_command
from daskeval.cli.requirements import parse_requirements, validate_against_classes
from daskeval.data.labels import Classes
from daskeval.report.evaluate import build_report
from daskeval.report.loading import load, wrap_load_errors
from daskeval.report.status import find_unevaluated_models
from daskeval.result import Result


def run_command(args: Namespace, console: Console, cluster: CommandCluster) -> int:
    saved_output = load(args.directory)
    # A save without checksums loads with values of any type.
    with wrap_load_errors(args.directory):
        report = build_report(saved_output) if isinstance(saved_output, Result) else saved_output
        checks = ALL_CHECKS | {name: resolve_check(result) for name, result in report.items()}
        results = [result for name, result in report.items() if checks[name].subject != "data"]
        names = [str(model) for result in results for model in result.models]
        names = list(dict.fromkeys([*names, *find_unevaluated_models(report.verdicts)]))
        infos = [result.info for result in results]
        baselines = {info.get("baseline") for info in (report.info, *infos)}
        targets = [(_get_classes(i), i.get("threshold")) for i in infos if "classes" in i]
    rules = parse_requirements(args.require, names, checks)
    for classes, threshold in targets:
        validate_against_classes(rules, classes, ["roc_auc"], has_threshold=bool(threshold))
    with wrap_load_errors(args.directory):
        return finish_command(report, console, rules, [n for n in names if n not in baselines])


def _get_classes(info: dict[str, Any]) -> Classes:
    return Classes(tuple(info["classes"]), is_positive_inferred=bool(info.get("pos_label_guessed")))
