"""``daskeval demo``: `run` on a generated customer table with covariate shift."""

import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

from daskeval.cli.cluster import CommandCluster
from daskeval.cli.commands import run
from daskeval.cli.console import Console
from daskeval.cli.parser import build_parser

_INTRODUCTION = (
    "Which customers leave? The data is generated. Bills went up between the training and the\n"
    "test customers, and shoe size has nothing to do with leaving: see whether the checks notice.\n"
)


def run_command(args: Namespace, console: Console, cluster: CommandCluster) -> int:
    console.print_message(_INTRODUCTION)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory(prefix="daskeval-") as directory:
        train, test = Path(directory, "customers.csv"), Path(directory, "later-customers.csv")
        generate_customers(rng, range(1000), median_bill=55).to_csv(train, index=False)
        generate_customers(rng, range(1000, 1500), median_bill=80).to_csv(test, index=False)
        argv = ["run", str(train), "--test", str(test), "--target", "left"]
        run_args = build_parser().parse_args([*argv, "--model", "logistic", "--model", "boosting"])
        vars(run_args).update(out=args.out, require=args.require)
        exit_code = run.run_command(run_args, console, cluster)
    if args.out is None:
        console.print_message("\nAdd --out DIR for the same report as a page, with plots.")
    return exit_code


def generate_customers(rng: np.random.Generator, ids: range, median_bill: float) -> pd.DataFrame:
    row_count = len(ids)
    contract = rng.choice(["monthly", "yearly", "two years"], row_count, p=[0.5, 0.3, 0.2])
    months = rng.integers(1, 73, row_count)
    monthly_bill = rng.lognormal(np.log(median_bill), 0.3, row_count)
    call_counts = rng.poisson(1.5, row_count)
    risk = (
        1.8 * (contract == "monthly")
        - 0.045 * months
        + 0.7 * call_counts
        + 0.01 * monthly_bill
        - 2.3
    )
    is_missing = rng.random(row_count) < 0.1
    return pd.DataFrame(
        {
            "customer_id": [f"C{customer_id:05}" for customer_id in ids],
            "contract": contract,
            "months": months,
            "monthly_bill": monthly_bill.round(2),
            "support_calls": call_counts,
            "shoe_size": np.where(is_missing, np.nan, rng.integers(36, 47, row_count)),
            "left": np.where(risk + rng.logistic(size=row_count) > 0, "yes", "no"),
        }
    )
