"""Runs checks' plans, and adds to each result what all checks report about their replicates."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial

from daskeval.engine.graph.failure import Failure
from daskeval.engine.graph.plan import Plan, Replicate, ReplicateResults, Series
from daskeval.engine.session import Session
from daskeval.evaluation.output.publishing import run_plans
from daskeval.result import Result

type ResultsByCheck = dict[str, Result | BaseException]

_MAX_LISTED_REPLICATES = 5


def run_check_plans[T](
    session: Session, plans: Sequence[Plan[Result]], finish: Callable[[ResultsByCheck], T]
) -> T:
    """Run `plans`, and pass each check's result or error to `finish`."""
    wrapped_plans = [
        Plan(plan.check, plan.replicates, partial(reduce_plan, plan), plan.get_series)
        for plan in plans
    ]
    return run_plans(session, wrapped_plans, finish)


def reduce_plan(plan: Plan[Result], results: ReplicateResults) -> Result | BaseException:
    """Return the possibly partial result, or the first error if every replicate failed."""
    failures, successful_models = [], set()
    for replicate in plan.replicates:
        if failure := results.failed.get(key := replicate.result_key):
            failures.append((replicate, failure))
        elif key in results.values and not replicate.is_auxiliary:
            successful_models.add(replicate.model)
    is_partial = len(results.values) + len(failures) < len(plan.replicates)
    if failures and not successful_models and not is_partial:
        error = next(iter(results.failed.values())).error
        error.daskeval_replicate = True  # type: ignore[attr-defined]
        return error
    result = plan.reduce(results)
    recorded_notes = sorted(_prefix_model_name(model, text) for model, text in results.notes)
    notes = [*result.notes, *_describe_failures(plan, failures), *recorded_notes]
    result.notes = list(dict.fromkeys(notes))
    result.info["failed"], result.partial = len(failures), is_partial
    if failed_models := list(dict.fromkeys(replicate.model for replicate, _ in failures)):
        result.info["failed_models"] = failed_models
        result.info["crashed_models"] = [m for m in failed_models if m not in successful_models]
    return result


def _prefix_model_name(model: Hashable, text: str) -> str:
    return text if model is None else f"{model}: {text}"


def _describe_failures(plan: Plan[Result], failures: list[tuple[Replicate, Failure]]) -> list[str]:
    names_by_cause = defaultdict(list)
    for replicate, failure in failures:
        names_by_cause[replicate.model, replicate.task_name, failure.cause].append(str(replicate))
    totals = Counter((r.model, r.task_name) for r in plan.replicates if failures)
    notes = []
    for (model, task_name, cause), names in names_by_cause.items():
        name_list = ", ".join(names[:_MAX_LISTED_REPLICATES])
        name_list += ", ..." if len(names) > _MAX_LISTED_REPLICATES else ""
        count_text = f"{len(names):,} of {totals[model, task_name]:,} replicates failed"
        notes.append(_prefix_model_name(model, f"{count_text} ({name_list}): {cause}."))
    return notes


def build_series(result: Result, reference: str) -> list[Series]:
    """Return one dashboard histogram per model, with the summary column `reference` marked."""
    if result.replicates.empty:
        return []
    metrics = result.replicates["metric"].unique().tolist()
    metric = "roc_auc" if "roc_auc" in metrics else metrics[0]
    replicates = result.replicates[result.replicates["metric"] == metric]
    replicates = replicates[replicates["model"] != result.info.get("baseline")]
    if replicates.empty:
        return []
    summary, label = result.summary[result.summary["metric"] == metric], metric
    # Only the first method, noise level or feature is plotted.
    for key in replicates.columns.intersection(summary.columns).difference(["model", "metric"]):
        first_value = replicates[key].iloc[0]
        replicates = replicates[replicates[key] == first_value]
        summary, label = summary[summary[key] == first_value], f"{label}, {key} {first_value}"
    return [
        {
            "label": f"{model}: {label}",
            "values": rows["value"].dropna().to_numpy(),
            "reference": next(
                map(float, summary[summary["model"] == model].get(reference, ())), None
            ),
            "reference_label": "true score" if "null_mean" in summary else reference,
        }
        for model, rows in replicates.groupby("model", sort=False)
    ]
