import threading
from dataclasses import dataclass

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from engine.support import run_script
from sklearn.linear_model import LogisticRegression

from daskeval.engine.serialization.hashing import compute_content_hash, get_package_versions


@dataclass(frozen=True)
class Wrapper:
    value: object


def create_closure(value):
    return lambda: value


def create_examples():
    numbers = np.arange(6.0)
    return [
        *(None, True, 1, 1.0, "1", b"1", -0.0, 0.0, [1], (1,), {1}, {1: None}, [[1], 2], [[1, 2]]),
        *(["ab", "c"], ["a", "bc"], {"a": 1, "b": 2}, {"b": 2, "a": 1}, Wrapper(1), Wrapper(2)),
        *(np.float32(1), np.float64(1), np.array(1.0), np.array([]), np.zeros((0, 2))),
        *(numbers, numbers.reshape(2, 3), numbers.reshape(3, 2), numbers.reshape(3, 2).T),
        *(numbers.view(np.int64), np.ma.array(numbers, mask=numbers > 2), np.ma.array(numbers)),
        *(np.array([1, "a"], object), np.array(["1", "a"], object), np.array(["1", "a"])),
        *(np.array([[1], None], object), np.array([[2], None], object)),
        *(np.array([1], "M8[s]"), np.array([1], "M8[ms]")),
        *(pd.Series([1, 2]), pd.Series([1, 2], name="a"), pd.Series([1, 2], [1, 0])),
        *(pd.Series([1, None], dtype="Int64"), pd.Series([None, 1], dtype="Int64")),
        *(pd.Series(["a", None]), pd.Series(["a", "None"]), pd.Series(["a", None], dtype="string")),
        *(pd.Series(pd.Categorical(["a"], order)) for order in (["a", "b"], ["b", "a"])),
        *(pd.Series(pd.to_datetime([0]).tz_localize(zone)) for zone in (None, "UTC", "Asia/Seoul")),
        *(pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [1], "a": [2]})),
        *(sp.csr_array(np.eye(2)), sp.csr_array(np.eye(2)[::-1]), sp.csr_array(np.eye(2, 3))),
        *(np.log, np.exp, np.mean, np.median, len, "a".join, "b".join),
        *(lambda x: x + 1, lambda x: x + 2, lambda x: x - 1, lambda x=1: x, lambda x=2: x),
        *(create_closure(1), create_closure(2)),
        *(LogisticRegression(), LogisticRegression(C=2)),
        LogisticRegression().set_params(class_weight={0: 2}),
        *(LogisticRegression().fit([[0], [k]], [0, 1]) for k in (1, 2)),
    ]


def test_hashes_are_equal_only_for_equal_objects():
    first = [compute_content_hash(example) for example in create_examples()]
    assert len(set(first)) == len(first)
    assert [compute_content_hash(example) for example in create_examples()] == first


def test_memory_layout_and_aliasing_do_not_change_the_hash():
    table = np.arange(12.0).reshape(4, 3)
    assert compute_content_hash(table) == compute_content_hash(np.asfortranarray(table))
    assert compute_content_hash([table, table]) == compute_content_hash([table, table.copy()])
    frame = pd.DataFrame(table, columns=["a", "b", "c"])
    assert compute_content_hash(frame) == compute_content_hash(
        pd.concat([frame[c] for c in frame], axis=1)
    )


def test_an_in_place_edit_of_one_cell_changes_the_hash():
    table, texts = np.zeros((600_000, 2)), pd.DataFrame({"text": ["a"] * 1000})
    original_hash = compute_content_hash(table), compute_content_hash(texts)
    table[-1, -1] = 1e-300
    texts.loc[777, "text"] = "b"
    assert compute_content_hash(table) != original_hash[0]
    assert compute_content_hash(texts) != original_hash[1]


def test_reference_cycles_are_hashed_by_structure():
    to_outer, to_inner = [[]], [[]]
    to_outer[0].append(to_outer)
    to_inner[0].append(to_inner[0])
    assert compute_content_hash(to_outer) != compute_content_hash(to_inner)


@pytest.mark.parametrize("unhashable", [threading.Lock(), da.ones(3)], ids=["lock", "dask"])
def test_unhashable_objects_are_rejected(unhashable):
    with pytest.raises(TypeError, match="checkpoint="):
        compute_content_hash(Wrapper(unhashable))


def test_versions_name_installed_packages():
    assert get_package_versions(["sklearn", "json"]) == {"sklearn": sklearn.__version__}


USER_CODE = """
import functools
from sklearn.base import BaseEstimator
LIMIT, UNUSED = 1, 1
@functools.cache
def helper():
    return [LIMIT for _ in "ab"]
class Base(BaseEstimator):
    depth = 3
    @property
    def width(self):
        return 4
    @staticmethod
    def height():
        return 5
class Model(Base):
    def fit(self, X, y):
        import late_helpers
        return super().fit, helper(), late_helpers.scale()
"""


@pytest.mark.parametrize(
    ("old", "new", "changes_hash"),
    [
        ("UNUSED = 1, 1", "UNUSED = 2, 1", True),
        ('"ab"', '"abc"', True),
        ("depth = 3", "depth = 9", True),
        ("return 4", "return 9", True),
        ("return 5", "return 9", True),
        ("return 6", "return 9", True),
        ("UNUSED = 1, 1", "UNUSED = 1, 2", False),
        ("import functools", "# A comment.\n\nimport functools", False),
    ],
)
def test_edits_of_the_users_code(load_modules, old, new, changes_hash):
    sources = {"late_helpers": "def scale():\n    return 6", "user_models": USER_CODE}
    original_hash = compute_content_hash(load_modules(sources).Model())
    edited_module = load_modules({name: text.replace(old, new) for name, text in sources.items()})
    assert (compute_content_hash(edited_module.Model()) != original_hash) == changes_hash


RESOURCE_CODE = """
import threading
from concurrent.futures import ThreadPoolExecutor
POOL, STATE = ThreadPoolExecutor(1), {"lock": threading.Lock(), "scale": 2}
def run():
    return POOL.submit(int, STATE["scale"]).result()
"""


def test_unpicklable_globals_are_hashed_by_type_and_others_by_value(load_modules):
    module = load_modules({"resources": RESOURCE_CODE})
    unused_hash = compute_content_hash(module)
    with module.POOL:
        module.run()
        assert compute_content_hash(module) == unused_hash
        module.STATE["scale"] = 3
        assert compute_content_hash(module) != unused_hash


MODELS_SCRIPT = """
    import copy, dataclasses, enum, pickle, sys
    import numpy as np, pandas as pd
    from lightgbm import LGBMClassifier
    from sklearn.base import BaseEstimator, clone
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression, SGDClassifier
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
    from sklearn.svm import SVC
    from xgboost import XGBClassifier
    from daskeval.engine.serialization.hashing import compute_content_hash

    class Mode(enum.Enum):
        FAST = 1
    @dataclasses.dataclass
    class Options:
        mode: Mode = Mode.FAST
    class CustomModel(BaseEstimator):
        words = {"one", "two", "three"}
        def fit(self, X, y, sample_weight=None):
            self.options_ = Options(), "x" in {"x", "y", "z"}
            return self
        def predict(self, X):
            return np.zeros(len(X))

    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
    y = X.a > 0
    texts = ["red fish blue", "one two fish", "old new"] * 20
    encode = make_column_transformer((OneHotEncoder(), make_column_selector("a")))
    for model, rows in [
        (CustomModel(), X),
        (make_pipeline(FunctionTransformer(lambda X: X.round()), encode, LogisticRegression()), X),
        (make_pipeline(TfidfVectorizer(stop_words=["a"]), SGDClassifier(random_state=0)), texts),
        (RandomForestClassifier(3, random_state=0), X),
        (HistGradientBoostingClassifier(max_iter=3, random_state=0), X),
        (GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=2), X),
        (SVC(random_state=0), X),
        (KNeighborsClassifier(), X),
        (XGBClassifier(n_estimators=2), X),
        (LGBMClassifier(n_estimators=2, verbose=-1), X),
    ]:
        fitted = clone(model).fit(rows, y)
        if sys.argv[1] == "used":
            fitted.predict(rows), repr(fitted), copy.deepcopy(fitted)
        print(type(model).__name__, compute_content_hash(model), compute_content_hash(fitted))
"""


def test_the_same_models_agree_in_a_new_process_and_after_use(tmp_path):
    pytest.importorskip("xgboost")
    pytest.importorskip("lightgbm")
    first = run_script(tmp_path, MODELS_SCRIPT, "new", PYTHONHASHSEED="1").splitlines()
    assert run_script(tmp_path, MODELS_SCRIPT, "used", PYTHONHASHSEED="2").splitlines() == first
    assert len({digest for line in first for digest in line.split()[1:]}) == 20
