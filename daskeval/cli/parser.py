"""The commands and their options."""

import argparse
import codecs
import csv
import math
from typing import Any

from daskeval import __version__

_EXIT_CODE_HELP = "exit code: 0 done, 1 a --require not met, 2 bad input, 3 the run failed"
QUOTES = {"double": '"', "single": "'", "none": ""}
_REQUIRE_HELP = (
    "exit with 1 unless the rule holds: 'roc_auc>=0.8', 'roc_auc.low>=0.8', "
    "'y_randomization.p_value<=0.05', 'new-prod:roc_auc.low>=-0.005' or pass"
)
_MODEL_FILE_HELP = (
    "a skops, joblib, XGBoost or LightGBM file, or module:object; LABEL=FILE names it. "
    "A joblib file runs code when it is loaded, as does a module: use only those that you trust"
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="daskeval",
        description="Can this classifier be trusted? Validation and diagnostics as Dask tasks.",
        epilog=_EXIT_CODE_HELP,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"daskeval {__version__}")
    parser.set_defaults(scheduler=None, workers=None, memory_limit=None, dry_run=False, test=None)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=text, description=text, epilog=_EXIT_CODE_HELP, allow_abbrev=False
        )

    demo = add_command("demo", "Evaluate two models on generated data; nothing is downloaded.")
    _add_output_options(demo)
    run = add_command("run", "Fit models on a table, and run every check that applies.")
    _add_column_options(run)
    _add_run_options(run)
    score = add_command("score", "Score fitted models or saved predictions. Nothing is fitted.")
    _add_column_options(score)
    _add_score_options(score)
    for subparser in (run, score):
        _add_metric_options(subparser)
        _add_output_options(subparser)
        _add_reader_options(subparser)
        _add_cluster_options(subparser)
    show = add_command("show", "Print a saved report.")
    show.add_argument("directory", metavar="DIR", help="a directory that --out wrote")
    _add_output_options(show, has_out_option=False)
    return parser


def _add_column_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="CSV, TSV or Parquet: a file, directory, glob or fsspec URL"
    )
    group = parser.add_argument_group("columns")
    add = group.add_argument
    add("--target", metavar="COLUMN", required=True, help="the true labels")
    add("--pos-label", metavar="X", help="the positive class of two")
    add("--groups", metavar="COLUMN", help="group IDs, such as one for each person")
    add("--weights", metavar="COLUMN", help="sample weights")
    add("--time", metavar="COLUMN", help="makes splits chronological, and slices by period")
    _add_list(group, "--drop", "columns that are not features")
    _add_list(group, "--by", "columns to slice the scores by")


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("models and checks")
    add = group.add_argument
    builtin_help = "logistic, random-forest, svm or boosting (the default)"
    _add_repeated(group, "--model", "MODEL", f"{builtin_help}; or {_MODEL_FILE_HELP}")
    add("--test", metavar="DATA", help="test rows; without labels, for adversarial validation")
    add("--no-test-header", action="store_true", help="--test has DATA's columns but no header")
    _add_list(group, "--checks", "the checks to run (default: all that apply)")
    add("--max-train-rows", metavar="N", type=_parse_count, help="fit on at most N sampled rows")
    add("--dry-run", action="store_true", help="count the fits and predictions, and exit")
    _add_list(group, "--trust", "additional trusted types of a skops file")


def _add_score_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to score; each may be repeated")
    _add_repeated(group, "--model", "FILE", _MODEL_FILE_HELP)
    _add_repeated(group, "--pred", "COLUMN", "predicted labels; LABEL=COLUMN names the model")
    score_help = "scores of the positive class, or one column for each class, named after it"
    _add_repeated(group, "--score", "COLUMN", f"{score_help}; LABEL=COLUMN names the model")
    _add_list(group, "--trust", "additional trusted types of a skops file")


def _add_metric_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("metrics")
    add = group.add_argument
    _add_list(group, "--metrics", "default: accuracy, precision, recall, specificity, f1, roc_auc")
    threshold_help = "decision threshold; run also takes f1, youden or 'recall>=0.9'"
    add("--threshold", metavar="X", type=_parse_float_or_string, help=threshold_help)
    add("--seed", metavar="N", type=_parse_seed, default=0, help="default: 0")
    _add_repeated(group, "--limit", "NAME=VALUE", "set a verdict threshold", type=_parse_limit)


def _add_output_options(parser: argparse.ArgumentParser, has_out_option: bool = True) -> None:
    group = parser.add_argument_group("output")
    add = group.add_argument
    if has_out_option:
        add("--out", metavar="DIR", help="directory for report.html and the saved report")
    _add_repeated(group, "--require", "RULE", _REQUIRE_HELP)
    add("--json", action="store_true", help="print one JSON object and nothing else")
    add("--debug", action="store_true", help="show the traceback of an error")


def _add_reader_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files")
    add = group.add_argument
    add("--sep", metavar="X", type=_parse_separator, help="the separator (default: detected)")
    add("--quote", choices=QUOTES, help="the quotes around cells (default: detected)")
    add("--encoding", metavar="NAME", type=_parse_encoding, default="utf-8", help="default: utf-8")
    add("--decimal", metavar="X", choices=[".", ","], help="the decimal mark, . or ,")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    _add_repeated(group, "--na", "VALUE", "an additional missing-value marker")
    _add_list(group, "--text", "columns to read as text, whatever they hold")
    add("--keep-text", action="store_true", help="keep spaces around text, and labels' case")
    _add_repeated(group, "--relabel", ("OLD", "NEW"), "rename a class", nargs=2)
    add("--no-header", action="store_true", help="name DATA's columns column1, column2, ...")
    add("--scratch", metavar="DIR", help="for temporary files (default: the system's directory)")


def _add_cluster_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("cluster").add_argument
    add("--scheduler", metavar="ADDRESS", help="a running Dask scheduler")
    add("--workers", metavar="N", type=_parse_count, help="local workers (default: one per core)")
    add("--memory-limit", metavar="SIZE", help="for each local worker, such as 1.5GiB")
    add("--checkpoint", metavar="DIR", help="store finished replicates, which a rerun skips")
    add("--timeout", metavar="SECONDS", type=_parse_seconds, help="timeout of each replicate")
    add("--predictions-to", metavar="DIR", help="write the predictions as Parquet")


def _add_list(group: Any, option: str, text: str) -> None:
    group.add_argument(
        option, metavar="a,b", type=split_list, action="extend", default=[], help=text
    )


def _add_repeated(group: Any, option: str, metavar: Any, text: str, **keywords: Any) -> None:
    group.add_argument(option, metavar=metavar, action="append", default=[], help=text, **keywords)


def split_list(text: str) -> list[str]:
    """Split at commas. An item that contains a comma must be in double quotes."""
    (items,) = csv.reader([text.replace("\n", " ")], skipinitialspace=True)
    return [item.strip() for item in items if item.strip()]


def _parse_count(text: str, minimum: int = 1) -> int:
    if not text.replace("_", "").isdecimal() or int(text) < minimum:
        raise argparse.ArgumentTypeError(f"must be an integer of at least {minimum}, not {text!r}")
    return int(text)


def _parse_seed(text: str) -> int:
    return _parse_count(text, minimum=0)


def _parse_float_or_string(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _parse_seconds(text: str) -> float:
    seconds = _parse_float_or_string(text)
    if isinstance(seconds, str) or not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number of seconds above 0, not {text!r}")
    return seconds


def _parse_limit(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    number = _parse_float_or_string(value)
    if isinstance(number, str) or math.isnan(number):
        raise argparse.ArgumentTypeError(f"must be NAME=NUMBER, not {text!r}")
    return name.strip(), number


def _parse_separator(text: str) -> str:
    separator = {"\\t": "\t", "tab": "\t"}.get(text, text)
    if not 1 <= len(separator.encode(errors="replace")) <= 4:
        raise argparse.ArgumentTypeError(f"must be a character such as ';' or tab, not {text!r}")
    return separator


def _parse_encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError:
        message = f"{text!r} is not an encoding; try utf-8, cp1252 or utf-16"
        raise argparse.ArgumentTypeError(message) from None
