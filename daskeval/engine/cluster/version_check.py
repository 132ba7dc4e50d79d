"""Compares the cluster's package versions with the client's, before any task can fail on them."""

import asyncio
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from daskeval.engine.cluster.local import is_embedded
from daskeval.engine.serialization.module_origin import get_distribution_name, get_installed_version
from daskeval.errors import RunError

if TYPE_CHECKING:
    from distributed import Client

# The graph names daskeval's functions, so the scheduler imports these too.
_ENGINE_PACKAGES = {"daskeval", "numpy", "pandas", "scipy", "sklearn"}
_QUERY_TIMEOUT_SECONDS = 20
_MAX_LISTED_HOSTS = 3
_SCHEDULER = "the scheduler"

# None is a missing package, and an empty version one that is present and not compared.
Versions = dict[str, str | None]
Notes = dict[str, list[str]]
# For each client, the checked workers, and the notes on each package that passed.
_check_cache: weakref.WeakKeyDictionary[Client, tuple[set[str], Notes]]
_check_cache = weakref.WeakKeyDictionary()


def check_package_versions(
    client: Client, packages: set[str], log_message: Callable[[str], None]
) -> list[str]:
    """Return notes on differing patch versions; raise if a major or minor version differs.

    `packages` are top-level modules.
    """
    if is_embedded(client):
        return []
    workers, packages = set(client.nthreads()), packages | _ENGINE_PACKAGES
    checked_workers, notes = _check_cache.get(client, (set(), {}))
    if not workers <= checked_workers:
        notes = {}
    if unchecked_packages := packages - notes.keys():
        try:
            notes = notes | _check_cluster(client, unchecked_packages)
        except TimeoutError:
            note = "The cluster was too busy to list its packages, so they were not checked."
            log_message(note)
            return [note]
        _check_cache[client] = workers, notes
    return [note for package in sorted(packages) for note in notes[package]]


def _check_cluster(client: Client, packages: set[str]) -> Notes:
    # Python first: the next query is sent as bytecode, as the user's own models are.
    reports = _query_cluster(client, client.get_versions)
    reports_by_host = _label_hosts(reports["scheduler"], reports["workers"])
    _compare_versions(
        _get_python_version(reports["client"]),
        {host: _get_python_version(report) for host, report in reports_by_host.items()},
    )

    names = {package: get_distribution_name(package) or package for package in sorted(packages)}
    reader = _create_version_reader()
    scheduler_versions = _query_cluster(client, client.run_on_scheduler, reader, names)
    worker_versions = _query_cluster(client, client.run, reader, names, on_error="ignore")
    # The scheduler computes nothing, and only has to import the engine.
    scheduler_versions = {
        package: version if package == "daskeval" else version and ""
        for package, version in scheduler_versions.items()
        if package in _ENGINE_PACKAGES
    }
    client_versions = {package: get_installed_version(package) for package in names}
    return _compare_versions(client_versions, _label_hosts(scheduler_versions, worker_versions))


def _query_cluster(client: Client, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    async def call_with_timeout() -> Any:
        # On the client's own event loop, its methods return awaitables.
        return await asyncio.wait_for(method(*args, **kwargs), _QUERY_TIMEOUT_SECONDS)

    return client.sync(call_with_timeout)


def _label_hosts(scheduler_value: Any, worker_values: dict[str, Any]) -> dict[str, Any]:
    by_worker = {f"worker {address}": value for address, value in sorted(worker_values.items())}
    return {_SCHEDULER: scheduler_value, **by_worker}


def _get_python_version(report: dict[str, Any]) -> Versions:
    return {"Python": ".".join(report["packages"]["python"].split(".")[:2])}


def _create_version_reader() -> Callable[[dict[str, str]], Versions]:
    """An inner function is pickled by value, so it runs where daskeval is not installed."""

    def read_versions(names: dict[str, str]) -> Any:
        import importlib.metadata
        import importlib.util
        import sys

        def read_version(package: str, distribution_name: str) -> str | None:
            if package not in sys.modules and importlib.util.find_spec(package) is None:
                return None
            if package == "daskeval":
                return str(importlib.import_module(package).__version__)
            for distribution in importlib.metadata.distributions(name=distribution_name):
                return distribution.version
            # Installed under another name, as xgboost-cpu is, or with no metadata at all.
            return str(getattr(importlib.import_module(package), "__version__", ""))

        importlib.invalidate_caches()
        return {package: read_version(package, name) for package, name in names.items()}

    return read_versions


def _compare_versions(client_versions: Versions, versions_by_host: dict[str, Versions]) -> Notes:
    mismatches: dict[tuple[str, str | None], list[str]] = {}
    for host, versions in versions_by_host.items():
        for package, version in versions.items():
            expected = client_versions[package]
            if version is None or (version and expected and version != expected):
                mismatches.setdefault((package, version), []).append(host)
    errors = []
    notes: Notes = {package: [] for package in client_versions}
    for (package, version), hosts in mismatches.items():
        name, expected = get_distribution_name(package) or package, client_versions[package] or ""
        if version is None:
            errors.append(f"{name} {expected}".strip() + f" is missing on {_format_hosts(hosts)}")
            continue
        difference = f"{name} is {version} on {_format_hosts(hosts)}, and {expected} here"
        if package == "daskeval" or version.split(".")[:2] != expected.split(".")[:2]:
            errors.append(difference)
        else:
            notes[package].append(f"{difference}. Results may differ slightly from a local run's.")
    if errors:
        raise RunError(
            f"The cluster's packages do not match this machine's: {'; '.join(errors)}. "
            "Install the same versions there, and restart those processes."
        )
    return notes


def _format_hosts(hosts: list[str]) -> str:
    omitted_count = len(hosts) - _MAX_LISTED_HOSTS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(hosts[:_MAX_LISTED_HOSTS]) + suffix
