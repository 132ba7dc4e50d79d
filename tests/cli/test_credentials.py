"""No password or token of a URL reaches a note, an error, a stream or a saved file."""

import socket
import traceback

import dask.config
import fsspec
import joblib
import pandas as pd
import pytest
from fsspec.implementations.local import LocalFileSystem
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB

import daskeval as de
from daskeval.cli import main

SECRET = "Zx81qTTv"
X, y = make_classification(60, 4, random_state=0)
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
URL_TEMPLATES = {
    "password": f"vault://alice:{SECRET}@host/{{}}",
    "password with delimiters": f"vault://alice:{SECRET}/#@{SECRET}@host/{{}}",
    "token": f"vault://host/{{}}?token={SECRET}.{SECRET}&v=1",
    "chained": f"dir://.::vault://alice:{SECRET}@host/{{}}",
}


class VaultFileSystem(LocalFileSystem):
    """A store in the working directory, whose errors quote the URL as those of real ones do."""

    protocol, cachable = "vault", False

    def __init__(self, url="", **options):
        if "denied" in url:
            raise PermissionError(13, f"login failed for {url.partition('://')[2]}", url)
        super().__init__(**options)

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {"url": url}

    @classmethod
    def _strip_protocol(cls, path):
        return LocalFileSystem._strip_protocol(path.rpartition("host/")[2].partition("?")[0])


class RemoteModel(GaussianNB):
    def __init__(self, url=None):
        super().__init__()
        self.url = url

    def fit(self, features, labels):
        raise ConnectionError(f"cannot fetch {self.url}")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fsspec.register_implementation("vault", VaultFileSystem, clobber=True)
    (tmp_path / "data").mkdir()
    TABLE.to_parquet("data/part.parquet")
    (tmp_path / "data" / "README.md").write_text("A note names this file.")
    joblib.dump(GaussianNB().fit(TABLE[list("abcd")], y), "model.joblib")


def assert_no_secret(*texts):
    for text in texts:
        assert SECRET not in "".join(text.split())


def read_saved_text(directory):
    return [(directory / name).read_text() for name in ("report.html", "daskeval.json")]


def test_note_masks_the_password_of_predictions_to():
    result = de.score_predictions(y, y, predictions_to=URL_TEMPLATES["password"].format("preds"))
    assert_no_secret(*result.notes)
    assert "The predictions are in vault://***@host/preds." in result.notes


@pytest.mark.parametrize("name", ["password with delimiters", "token"])
def test_report_has_no_credential(name, tmp_path):
    template = URL_TEMPLATES[name]
    models = {"local": GaussianNB(), "remote": RemoteModel(template.format("features"))}
    urls = {"predictions_to": template.format("preds"), "checkpoint": template.format("saved")}
    report = de.evaluate(models, X, y, checks="holdout", metrics="accuracy", **urls)
    assert any("cannot fetch vault://" in note for note in report["holdout"].notes)
    assert_no_secret(repr(report), str(report.to_dict()), *read_saved_text(report.save(tmp_path)))
    assert len(pd.read_parquet("preds/holdout")) == 12


@pytest.mark.parametrize("template", URL_TEMPLATES.values(), ids=URL_TEMPLATES)
@pytest.mark.parametrize("parameter", ["predictions_to", "checkpoint"])
def test_traceback_has_no_credential(parameter, template):
    with pytest.raises(ValueError, match="login failed") as caught:
        de.holdout(GaussianNB(), X, y, **{parameter: template.format("denied")})
    assert_no_secret(*traceback.format_exception(caught.value), repr(caught.value))


@pytest.mark.parametrize("options", [[], ["--json"]], ids=["text", "json"])
@pytest.mark.parametrize("name", ["password", "token"])
def test_command_output_has_no_credential(name, options, tmp_path, capsys):
    data, model, output = map(URL_TEMPLATES[name].format, ["data", "model.joblib", "preds"])
    if name == "token":  # The format of a pickle is known by the end of its name.
        model += ".joblib"
    arguments = ["score", data, "--target", "y", "--model", model, f"--predictions-to={output}"]
    assert main([*arguments, "--metrics", "accuracy", "--out", "out", *options]) == 0
    assert_no_secret(*capsys.readouterr(), *read_saved_text(tmp_path / "out"))
    assert_no_secret(*pd.read_parquet("preds")["model"])


@pytest.mark.parametrize("template", URL_TEMPLATES.values(), ids=URL_TEMPLATES)
@pytest.mark.parametrize(
    "line",
    [
        "score {} --target y --pred y",
        "score data --target y --model {}",
        "score data --target y --model model.joblib --checkpoint {}",
        "score data --target y --model model.joblib --out {}",
        "run data --target y --dry-run --test {}",
        "show {}",
    ],
)
def test_command_error_has_no_credential(line, template, capsys):
    arguments = line.format(template.format("denied")).split()
    assert main(arguments) == 2
    with pytest.raises((ValueError, PermissionError)) as caught:
        main([*arguments, "--debug"])
    assert_no_secret(*capsys.readouterr(), *traceback.format_exception(caught.value))


def test_usage_error_has_no_credential(capsys):
    with pytest.raises(SystemExit):
        main(["show", "out", URL_TEMPLATES["password"]])
    assert "vault://***@host" in capsys.readouterr().err


@pytest.mark.parametrize("scheme", ["tcp://", "", "unknown://"])
def test_scheduler_error_has_no_credential(scheme, capsys, monkeypatch):
    def refuse_lookup(host, *args, **kwargs):
        raise socket.gaierror(f"cannot resolve {host}")

    monkeypatch.setattr(socket, "getaddrinfo", refuse_lookup)
    address = f"{scheme}alice:{SECRET}@127.0.0.1:1"
    arguments = [
        "score",
        "data",
        "--target",
        "y",
        "--model",
        "model.joblib",
        "--scheduler",
        address,
    ]
    with dask.config.set({"daskeval.connect-timeout": "0.2s"}):
        assert main(arguments) in (2, 3)
    output = capsys.readouterr()
    assert "127.0.0.1:1" in output.err
    assert_no_secret(*output)


def test_labels_that_are_urls_keep_their_spelling():
    labels = ["https://host/page?id=1", "https://host/page?id=2"] * 5
    result = de.score_predictions(labels, y_pred=labels, predictions_to="preds")
    assert set(pd.read_parquet("preds")["truth"]) == set(result.info["classes"]) == set(labels)
