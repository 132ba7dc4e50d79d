"""The declaration of a check, and running one by itself."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, is_dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

from daskeval.engine.graph.plan import Plan, Replicate, ReplicateResults
from daskeval.engine.session import Session
from daskeval.evaluation.context.context import MISSING_LABELS, EvaluationContext, create_context
from daskeval.evaluation.context.model_specs import resolve_models
from daskeval.evaluation.context.options import (
    OPTION_NAMES,
    Settings,
    parse_settings,
    reject_unknown_names,
)
from daskeval.evaluation.reducers.reduction import ResultsByCheck, build_series, run_check_plans
from daskeval.evaluation.verdicts.rules import DATA_MODEL, Limits, Verdict
from daskeval.redaction import redact_errors
from daskeval.result import Result
from daskeval.result.presentation import Presentation

Subject = Literal["fitted_model", "refitted_model", "data"]
# The entry of `Result.info` that describes an external check, whose code a save does not hold.
DECLARATION_KEY = "declaration"


class CheckPlan(NamedTuple):
    """A check's replicates, and the pure function that reduces their values to a result.

    The dashboard plots the replicates so far against the summary column `reference`, if given.
    """

    replicates: list[Replicate]
    reduce: Callable[[ReplicateResults], Result]
    reference: str | None = None


@dataclass(frozen=True)
class NoParameters:
    """The parameters of a check that takes only the shared options."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Check:
    """Everything that daskeval knows about one check.

    Attributes
    ----------
    name : str
        An identifier: the key in a report, and the prefix of a ``--require`` rule.
    question : str
        The heading under which a report lists the verdicts.
    subject : {"fitted_model", "refitted_model", "data"}
        What it evaluates. `evaluate` skips "refitted_model" for a model that cannot be refitted.
    build_plan : callable
        ``build_plan(context, parameters)`` returns a `CheckPlan`.
    build_verdicts : callable
        ``build_verdicts(result, limits)`` yields each `Verdict` of a complete result.
    parameters : dataclass type
        The check's own arguments, with their defaults.
    presentation : Presentation
        Title, description, plots and summary layout. Each result carries and saves it.
    runs_by_default : bool
        Whether `evaluate` runs a built-in check when ``checks`` is None.
    evaluate_defaults : dict
        Default arguments inside `evaluate`: parameters, options, or inputs of `limit_cost`.
    limit_cost : callable, optional
        ``limit_cost(context, arguments)`` returns the context that `evaluate` plans with, such as
        a sample. It may also set entries of the dict `arguments`.
    main_rows : dict
        Column values that select the summary rows that a ``--require`` rule tests.
    extra_fields : tuple of str
        The check's own summary columns that a rule may name.
    fixed_metrics : tuple of str
        The metrics that a rule may name, if the option ``metrics`` does not determine them.
    data_model : str
        For the subject "data", the ``model`` of the summary rows that a rule tests.
    """

    name: str
    question: str
    subject: Subject
    build_plan: Callable[[EvaluationContext, Any], CheckPlan]
    build_verdicts: Callable[[Result, Limits], Iterable[Verdict]]
    parameters: type[Any] = NoParameters
    presentation: Presentation = field(default_factory=Presentation)
    runs_by_default: bool = True
    evaluate_defaults: Mapping[str, Any] = field(default_factory=dict)
    limit_cost: Callable[[EvaluationContext, dict[str, Any]], EvaluationContext] | None = None
    main_rows: Mapping[str, Any] = field(default_factory=dict)
    extra_fields: tuple[str, ...] = ()
    fixed_metrics: tuple[str, ...] = ()
    data_model: str = DATA_MODEL

    def __post_init__(self) -> None:
        # The name is used in paths and in rules, and beside "verdicts" in `Report.to_dict`.
        if not (isinstance(self.name, str) and self.name.isidentifier()) or self.name == "verdicts":
            raise ValueError(
                f"name must be an identifier other than 'verdicts', but it is {self.name!r}."
            )
        if self.subject not in get_args(Subject):
            raise ValueError(
                f"subject must be one of {get_args(Subject)}, but it is {self.subject!r}."
            )
        if not (isinstance(self.parameters, type) and is_dataclass(self.parameters)):
            raise TypeError(f"parameters must be a dataclass type, but it is {self.parameters!r}.")
        if clashes := [name for name in self.parameter_names if name in OPTION_NAMES]:
            raise ValueError(
                f"The parameter {clashes[0]!r} of {self.name} is also a shared option. Rename it, "
                "or read the option from context.settings."
            )

    def __repr__(self) -> str:
        return f"<Check {self.name}>"

    @property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in fields(self.parameters)]

    def create_parameters(self, arguments: Mapping[str, Any]) -> Any:
        """Instantiate `parameters` from the entries of `arguments` that are its fields."""
        return self.parameters(**{n: arguments[n] for n in self.parameter_names if n in arguments})

    def create_plan(self, context: EvaluationContext, parameters: Any) -> Plan[Result]:
        """The engine's plan, whose results carry this check's name and presentation."""
        replicates, reduce, reference = self.build_plan(context, parameters)
        is_builtin = getattr(self.build_plan, "__module__", "").startswith("daskeval.checks.")

        def reduce_and_label(results: ReplicateResults) -> Result:
            result = reduce(results)
            result.check, result.presentation = self.name, self.presentation
            if not is_builtin:
                result.info[DECLARATION_KEY] = {
                    "question": self.question,
                    "subject": self.subject,
                    "main_rows": dict(self.main_rows),
                    "data_model": self.data_model,
                }
            return result

        get_series = partial(build_series, reference=reference) if reference else None
        return Plan(self.name, replicates, reduce_and_label, get_series=get_series)


def run_check(
    check: Check, model: Any, X: Any, y: Any, test: Any = None, /, **arguments: Any
) -> Result:
    """Run one check by itself. `arguments` are its parameters and the shared options.

    `model` is ignored by a check whose subject is "data".
    """

    def load_context(session: Session, settings: Settings) -> EvaluationContext:
        if y is None:
            raise ValueError(MISSING_LABELS)
        models = {} if check.subject == "data" else resolve_models(model)
        return create_context(session, settings, models, X, y, test)

    known_names = [*check.parameter_names, *OPTION_NAMES]
    reject_unknown_names(arguments, known_names, f"{check.name} has no argument")
    options = {name: value for name, value in arguments.items() if name in OPTION_NAMES}
    return run_with_context(check, load_context, check.create_parameters(arguments), options)


def run_with_context(
    check: Check,
    load_context: Callable[[Session, Settings], EvaluationContext],
    parameters: Any,
    options: Mapping[str, Any],
) -> Result:
    """Run a check on the context that `load_context` returns."""

    def get_result(results: ResultsByCheck) -> Result:
        if isinstance(result := results[check.name], BaseException):
            raise result
        result.notes += list(dict.fromkeys(session.notes))
        return result

    settings = parse_settings(options, check.name)
    with open_session(check.name, settings) as session:
        plan = check.create_plan(load_context(session, settings), parameters)
        return run_check_plans(session, [plan], get_result)


@contextmanager
def open_session(title: str, settings: Settings) -> Iterator[Session]:
    """A session whose errors do not reveal the credentials in the URLs of `settings`."""
    client, checkpoint = settings.client, settings.checkpoint
    batch_size = None if settings.batch_size == "auto" else int(settings.batch_size)
    args = (title, client, batch_size, settings.progress, checkpoint, settings.timeout)
    with redact_errors(client, checkpoint, settings.predictions_to), Session(*args) as session:
        yield session
