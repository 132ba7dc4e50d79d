"""Loads skops files, which must neither run their own code nor crash the process."""

import io
import json
import zipfile
from functools import partial
from typing import Any

import numpy as np

from daskeval.cli.models.validation.arrays import require_shape
from daskeval.cli.models.validation.estimators import validate_estimators
from daskeval.cli.models.validation.lightgbm_text import validate_lightgbm_state
from daskeval.cli.models.validation.xgboost_json import normalize_xgboost_model
from daskeval.data.labels import format_values

_BOOSTER_TYPES = ("xgboost.core.Booster", "lightgbm.basic.Booster")
# In addition to skops' defaults: components of common models, which run no code from the file.
_TRUSTED_TYPES = {
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",
    "numpy.dtype",
    "sklearn.utils.validation.check_array",
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    *_BOOSTER_TYPES,
    "xgboost.sklearn.XGBClassifier",
    "lightgbm.sklearn.LGBMClassifier",
}


def load_skops(content: bytes, trusted: tuple[str, ...]) -> Any:
    """Load a skops file that holds only common types and those in `trusted`."""
    import skops.io

    declared_types = skops.io.get_untrusted_types(data=content)
    if names := [name for name in declared_types if name not in {*_TRUSTED_TYPES, *trusted}]:
        raise ValueError(
            f"It holds types that may run code: {format_values(names, 20)}. If you trust the file, "
            f"add --trust {','.join(names)}"
        )
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        json.loads(archive.read("schema.json"), object_hook=partial(_validate_node, archive))
    model = skops.io.loads(content, trusted=declared_types)
    validate_estimators(model)
    return model


def _validate_node(archive: zipfile.ZipFile, node: dict[str, Any]) -> dict[str, Any]:
    """Validate the state that native code parses already while skops constructs the object."""
    type_name = f"{node.get('__module__')}.{node.get('__class__')}"
    if node.get("__loader__") == "TreeNode":
        _validate_tree_arguments(archive, *node["__reduce__"]["args"]["content"])
    elif node.get("__loader__") == "ObjectNode" and type_name in _BOOSTER_TYPES:
        state = node["content"]["content"]
        for handle in (state[key] for key in ("handle", "_handle") if key in state):
            if "file" in handle:
                normalize_xgboost_model(archive.read(handle["file"]))
            elif (text := json.loads(handle["content"])) is not None:
                validate_lightgbm_state(text)
    return node


def _validate_tree_arguments(archive: zipfile.ZipFile, *arguments: dict[str, Any]) -> None:
    """Tree's constructor copies n_outputs class counts and n_features category counts."""
    n_features, n_classes, n_outputs, *n_categories = (
        np.load(io.BytesIO(archive.read(node["file"])))
        if "file" in node
        else json.loads(node["content"])
        for node in arguments
    )
    require_shape("Tree.n_classes", n_classes, (n_outputs,))
    for counts in n_categories:
        require_shape("Tree.n_categories", counts, (n_features,))
