"""Models from files, and from Python modules."""

import codecs
import glob
import importlib
import io
import os
import re
from contextlib import nullcontext
from functools import reduce
from typing import Any

import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from daskeval.cli.models.imports import ImportScope, get_import_scope
from daskeval.cli.models.preprocessing import convert_to_documents
from daskeval.cli.models.skops_files import load_skops
from daskeval.cli.models.validation.estimators import validate_estimators
from daskeval.cli.models.validation.lightgbm_text import normalize_lightgbm_model
from daskeval.cli.models.validation.xgboost_json import normalize_xgboost_model
from daskeval.cli.readers.locations import open_filesystem
from daskeval.data.labels import format_values
from daskeval.models.boosters import wrap_booster

_OBJECT_REFERENCE = re.compile(r"(?P<module>.+\.py|[^\W\d][\w.]*):(?P<name>[^\W\d][\w.]*)")
_PICKLE_SUFFIX = re.compile(r"\.(joblib|jbl|pkl|pickle|sav)(\.(gz|bz2|xz|z|lzma))?$", re.IGNORECASE)


def is_model_source(source: str) -> bool:
    """Whether `source` is an existing path, a URL or ``module:object``."""
    return os.path.exists(source) or "://" in source or bool(_OBJECT_REFERENCE.fullmatch(source))


def load_model(source: str, trusted: tuple[str, ...] = ()) -> Any:
    """Load a skops, joblib, XGBoost or LightGBM file or URL, or import ``module:object``.

    A joblib file, which is known by its extension, runs code as it loads, and so does a module.
    A class or function is called for its model. `trusted` lists additional types for a skops file.

    >>> load_model("sklearn.naive_bayes:GaussianNB")
    GaussianNB()
    """
    reference = None if os.path.exists(source) else _OBJECT_REFERENCE.fullmatch(source)
    try:
        model = _import_model(**reference.groupdict()) if reference else _read_file(source, trusted)
    except (Exception, SystemExit) as error:  # Loading runs user code.
        cause = str(error).split("Stack trace")[0].strip()
        prefix = "" if type(error) is ValueError else f"{type(error).__name__}: "
        raise ValueError(f"--model {source} cannot be loaded. {prefix}{cause}") from error
    model = wrap_booster(model)
    if not _has_response_method(model):
        raise ValueError(
            f"--model {source} must be a classifier, but it is a {type(model).__name__}, which "
            "has no predict, predict_proba or decision_function method."
        )
    return _adapt_text_pipeline(model)


def _adapt_text_pipeline(model: Any) -> Any:
    """Prepend a step that passes the table's only feature to a leading text vectorizer."""
    first_step = model
    while isinstance(first_step, Pipeline):
        first_step = first_step.steps[0][1]
    if not isinstance(first_step, CountVectorizer | HashingVectorizer):
        return model
    return Pipeline([("only-column", FunctionTransformer(extract_text_column)), *model.steps])


def extract_text_column(table: pd.DataFrame) -> pd.Series:
    if table.shape[1] != 1:
        raise ValueError(
            f"The model reads one column of text, but the features are "
            f"{format_values(table.columns)}. Exclude the others with --drop."
        )
    return convert_to_documents(table.iloc[:, 0])


def _has_response_method(model: Any) -> bool:
    return any(hasattr(model, name) for name in ("predict", "predict_proba", "decision_function"))


def _import_model(module: str, name: str) -> Any:
    is_file = module.endswith(".py")
    if is_file and not os.path.isfile(module):
        raise ValueError(f"There is no file {module}.")
    scope = get_import_scope(os.path.dirname(module) if is_file else "")
    with scope.activate():
        path = os.path.abspath(module)
        root = scope.import_file(path) if is_file else scope.import_module(module)
        target: Any = reduce(getattr, name.split("."), root)
        is_function = callable(target) and not _has_response_method(target)
        return target() if is_function or isinstance(target, type) else target


def _get_file_scope(source: str) -> ImportScope:
    """A stored model's modules are beside it, or else in the working directory."""
    directory = os.path.dirname(os.path.abspath(source))
    has_code = os.path.isfile(source) and any(
        glob.glob(pattern, root_dir=directory) for pattern in ("*.py", "*/*.py")
    )
    return get_import_scope(directory, "") if has_code else get_import_scope("")


def _read_file(source: str, trusted: tuple[str, ...]) -> Any:
    filesystem, path = open_filesystem(source)
    if not filesystem.isfile(path):
        raise ValueError("There is no such file.")
    with filesystem.open(path, "rb") as file:
        content = file.read()
    if _PICKLE_SUFFIX.search(path):
        import joblib

        with _get_file_scope(source).activate():
            model = joblib.load(io.BytesIO(content))
        validate_estimators(model)
        return model
    if content.startswith(b"PK"):
        # Without --trust, no code beside the file may be imported.
        with _get_file_scope(source).activate() if trusted else nullcontext():
            return load_skops(content, trusted)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16").encode()
    content = content.removeprefix(codecs.BOM_UTF8).lstrip()
    if re.match(rb"tree[\r\n]", content):
        text = normalize_lightgbm_model(content.decode())
        return importlib.import_module("lightgbm").Booster(model_str=text)
    if content.startswith(b"{") and b"learner" in content[:200]:
        content = normalize_xgboost_model(content)
        return importlib.import_module("xgboost").Booster(model_file=bytearray(content))
    raise ValueError(
        "It is not a skops file, nor one from XGBoost's or LightGBM's save_model. A joblib or "
        "pickle file runs code, so it is opened only if its name ends in .joblib or .pkl."
    )
