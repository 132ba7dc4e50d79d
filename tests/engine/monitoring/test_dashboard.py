from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from engine.support import TIMEOUT_SECONDS, run_notebook, wait_until

from daskeval.engine.monitoring.dashboard.plugin import MAX_FINISHED_JOBS
from daskeval.engine.monitoring.dashboard.publisher import DashboardPublisher

HISTOGRAM_TOTALS_JS = """() => [...Bokeh.documents[0].all_models]
    .filter(m => m.type == "ColumnDataSource")
    .map(m => Array.from(m.data.count).reduce((a, b) => a + b, 0))"""


def create_check_states(values, name="y_randomization", label="roc_auc"):
    series = [
        {"label": label, "values": values, "reference": 0.91, "reference_label": "true score"}
    ]
    counts = {"done": len(values), "failed": 1, "total": 99, "seconds_left": 12.0}
    return [{"name": name, **counts, "series": series}]


def get_jobs(client):
    def read_jobs(dask_scheduler):
        return list(dask_scheduler.plugins["daskeval-jobs"].get_jobs().values())

    return client.run_on_scheduler(read_jobs)


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


def test_the_page_updates_for_two_clients_and_escapes_names(remote, remote_client, page):
    markup = "<img src=x onerror=alert(1)> $$x^2$$ 모델"
    publisher = DashboardPublisher(remote_client, "same id", "first user")
    assert publisher.url == remote.page_url
    page.goto(publisher.url.replace("/daskeval", "/status"))
    page.get_by_role("link", name="Daskeval").click()
    for values in ([0.5, 0.5, np.nan], list(np.linspace(0.4, 0.6, 40))):
        publisher.set_check_states(create_check_states(values))
        page.get_by_text(f"{len(values)} of 99").wait_for()
    page.wait_for_function(f"({HISTOGRAM_TOTALS_JS})().includes(40)")
    assert page.get_by_text("true score 0.91").count() == 1
    assert page.get_by_text("12 s", exact=True).count() == 1

    with Client(remote.address, set_as_default=False) as other_client:
        DashboardPublisher(other_client, "same id", markup).set_check_states(
            create_check_states([0.5], markup, markup)
        )
        page.get_by_text(markup).nth(3).wait_for()
    page.get_by_text("client left").wait_for()
    assert page.locator("img[src=x]").count() == 0
    publisher.close("cancelled")
    page.get_by_text("first user cancelled").wait_for()


def test_the_scheduler_keeps_a_bounded_history_of_small_entries(remote_client):
    for index in range(MAX_FINISHED_JOBS + 5):
        publisher = DashboardPublisher(remote_client, str(index), "x" * 10_000)
        (check,) = create_check_states(np.linspace(0, 1, 10_000).tolist())
        publisher.set_check_states([{**check, "series": check["series"] * 500}])
        publisher.close("done")
    wait_until(lambda: get_jobs(remote_client)[0]["id"] == str(index))
    jobs = get_jobs(remote_client)
    assert len(jobs) == MAX_FINISHED_JOBS
    assert len(repr(jobs[0])) < 5000


def test_an_invalid_state_or_a_closed_client_does_not_fail_a_run(remote):
    with Client(remote.address, set_as_default=False) as client:
        publisher = DashboardPublisher(client, "bad", "bad")
        publisher.set_check_states([{"name": "no counts"}])
        publisher.close("done")
        assert client.submit(sum, [1, 2]).result() == 3
    publisher = DashboardPublisher(client, "late", "late")
    publisher.set_check_states(create_check_states([0.5]))
    publisher.close("done")


def test_a_job_receives_the_link_from_a_slow_scheduler(remote, controlled_run, monkeypatch):
    monkeypatch.setattr("daskeval.engine.monitoring.dashboard.publisher._WAIT_TIMEOUT_SECONDS", 0)
    with Client(remote.address, set_as_default=False) as client:
        job = controlled_run.start_blocked_job(client)
        controlled_run.unblock()
        job.result(TIMEOUT_SECONDS)
    assert job.dashboard_link == remote.page_url


def test_a_notebooks_evaluation_updates_the_page(remote, controlled_run, page, tmp_path):
    pytest.importorskip("nbclient")
    submit_cell = f"""
        import sys
        sys.path.append({str(Path(__file__).parents[2])!r})
        import daskeval as de
        from engine.controlled_run import ControlledRun

        run = ControlledRun({str(controlled_run.directory)!r})
        arguments = run.build_arguments(client={remote.address!r}, batch_size=1)
        checks = {{"y_randomization": {{"n_permutations": arguments.pop("n_permutations")}}}}
        job = de.submit(de.evaluate, **arguments, checks=checks)
    """
    controlled_run.block_after(10)
    with ThreadPoolExecutor() as pool:
        output = pool.submit(run_notebook, tmp_path, submit_cell, "print(job.result().passed)")
        try:
            # The page exists from a scheduler's first job on.
            wait_until(lambda: controlled_run.fit_log or output.done())
            assert not output.done(), output.result()
            page.goto(remote.page_url)
            page.get_by_text("evaluate running").wait_for()
            page.wait_for_function(
                f"({HISTOGRAM_TOTALS_JS})().some(count => count > 0 && count < 12)"
            )
        finally:
            controlled_run.unblock()
        page.get_by_text("evaluate done").first.wait_for()
        page.wait_for_function(f"({HISTOGRAM_TOTALS_JS})().includes(29)")
        assert output.result() == "True"
