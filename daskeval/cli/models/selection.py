"""Resolves the --model options."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from daskeval.cli.models.category_inputs import expects_padded_text
from daskeval.cli.models.loading import is_model_source, load_model
from daskeval.cli.models.presets import BUILTIN_NAMES
from daskeval.data.labels import to_python_scalar
from daskeval.models.input_adapter import get_fitted_feature_names
from daskeval.redaction import redact_url

_LABELLED_SPEC = re.compile(r"(?P<label>[^=/\\:]+)=(?P<source>.+)")


@dataclass(frozen=True)
class ModelSelection:
    # By label, in the order given: a loaded model, or the name of a built-in one.
    models: dict[str, Any]

    @property
    def builtin(self) -> dict[str, str]:
        return {label: model for label, model in self.models.items() if isinstance(model, str)}

    @property
    def loaded_models(self) -> list[Any]:
        return [model for model in self.models.values() if not isinstance(model, str)]

    @property
    def features(self) -> tuple[str, ...]:
        """The feature names of the loaded models."""
        names = (name for model in self.loaded_models for name in get_feature_names(model))
        return tuple(dict.fromkeys(names))

    @property
    def has_feature_names(self) -> bool:
        return all(map(get_feature_names, self.models.values()))

    @property
    def classes(self) -> tuple[Any, ...]:
        """The `classes_` of the first fitted model that stores its labels."""
        for model in self.loaded_models:
            classes = getattr(model, "classes_", None)
            if classes is not None and not getattr(model, "positional_classes", False):
                return tuple(map(to_python_scalar, classes))
        return ()

    @property
    def has_padded_categories(self) -> bool:
        return any(map(expects_padded_text, self.loaded_models))


def get_feature_names(model: Any) -> list[str]:
    return [str(name) for name in get_fitted_feature_names(model, ()) or ()]


def select_models(specs: Sequence[str], trusted: Sequence[str]) -> ModelSelection:
    parsed_specs = [_parse_model_spec(spec) for spec in specs]
    require_distinct_labels((label for label, _ in parsed_specs), "--model LABEL=FILE")
    return ModelSelection({label: _resolve_model(path, trusted) for label, path in parsed_specs})


def require_distinct_labels(labels: Iterable[str], remedy: str) -> None:
    seen_labels = set()
    for label in labels:
        if label in seen_labels:
            raise ValueError(f"Two models are named {label!r}. Name each with {remedy}.")
        seen_labels.add(label)


def _parse_model_spec(spec: str) -> tuple[str, str]:
    if not os.path.exists(spec) and (match := _LABELLED_SPEC.fullmatch(spec)):
        return match["label"], match["source"]
    name = re.split(r"[/\\:]", redact_url(spec).removesuffix("?***"))[-1]
    return (os.path.splitext(name)[0] if os.path.exists(spec) or "://" in spec else name), spec


def _resolve_model(source: str, trusted: Sequence[str]) -> Any:
    if source in BUILTIN_NAMES:
        return source
    if not is_model_source(source):
        raise ValueError(
            f"--model {source!r} is not a file, a module:object or one of the built-in models "
            f"{', '.join(BUILTIN_NAMES)}."
        )
    return load_model(source, tuple(trusted))
