import functools
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from urllib.request import urlopen

import pytest

from backsearch import AuthenticationError, BudgetExceededError, FatalError, LeakError, as_of, sample_archive
from backsearch.archive import Archive
from tests.backtesting.forecasters import (
    DATES,
    QUESTIONS,
    count_hits,
    count_hits_async,
    hang,
    signal_once,
    tell_sample,
)
from tests.backtesting.processes import process_pool
from tests.support.service import Fault


@pytest.fixture
def local(service, run, tmp_path):
    """The results to match."""
    return run(count_hits, QUESTIONS, DATES, out=tmp_path / "local")


@pytest.mark.parametrize(
    "make_pool", [pytest.param(process_pool, marks=pytest.mark.full_size), ThreadPoolExecutor]
)
def test_a_pool_gives_the_local_results(local, run, tmp_path, make_pool):
    """Cells, evidence and cost are the same, for sync and async forecasters."""
    with make_pool() as pool:
        for forecaster in (count_hits, count_hits_async):
            results = run(forecaster, QUESTIONS, DATES, executor=pool, out=tmp_path / forecaster.__name__)
            assert (results.cells, results.usage) == (local.cells, local.usage)


def test_another_process_sends_back_its_sources_and_sample(run, monkeypatch):
    """Neither the archive nor the run's block can go to a worker, yet the manifest and cells are the same."""
    monkeypatch.setenv("BACKSEARCH_ARCHIVE", str(sample_archive()))
    with process_pool(1) as pool:
        results = run(tell_sample, QUESTIONS[:1], DATES, samples=2, executor=pool, max_concurrency=1)
    assert [cell.probability for cell in results.cells] == [0, 1, 0, 1]
    with Archive(sample_archive()) as archive:
        assert results.manifest["sources"][0]["fingerprints"] == {
            day: archive.fingerprint(day) for day in DATES
        }


@pytest.mark.full_size
def test_a_killed_pool_worker_stops_the_run_until_a_new_pool_ends_it(local, run, tmp_path):
    """A process pool cannot outlive a worker, so the run stops with its work saved."""
    forecaster = functools.partial(signal_once, tmp_path / "marker", "SIGKILL")
    with process_pool() as pool, pytest.raises(FatalError, match="BrokenProcessPool"):
        run(forecaster, QUESTIONS, DATES, executor=pool, max_concurrency=2)
    with process_pool(1) as pool:
        assert run(forecaster, QUESTIONS, DATES, executor=pool).cells == local.cells


def test_limits_and_errors_reach_across_processes(service, run, tmp_path):
    """The cap, the time limit, a bad key and an unpicklable forecaster each have their effect."""
    with process_pool(1) as pool:
        remotely = functools.partial(run, questions=QUESTIONS, dates=DATES, executor=pool, max_concurrency=1)
        with pytest.raises(BudgetExceededError):
            remotely(count_hits, max_cost=0.025)
        assert service.billed == Decimal("0.02")
        service.faults.append(Fault(401))
        with pytest.raises(AuthenticationError):
            remotely(count_hits)
        assert "CellTimeoutError" in remotely(hang, out=tmp_path / "hang", timeout=0.02).cells[0].error
        assert "pickled" in remotely(lambda _: 0.5, out=tmp_path / "lambda").cells[0].error
    with pytest.raises(FatalError, match="after shutdown"):
        remotely(count_hits)


@pytest.mark.cluster
def test_a_dask_cluster_survives_a_killed_worker(local, run, tmp_path):
    """Dask runs the lost cell again, and the results are those of a local run."""
    from distributed import Client, LocalCluster

    forecaster = functools.partial(signal_once, tmp_path / "marker", "SIGKILL")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "dask"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        results = run(forecaster, QUESTIONS, DATES, executor=client.get_executor())
    assert (tmp_path / "marker").exists()
    assert (results.cells, results.usage, results.score()) == (local.cells, local.usage, local.score())


@pytest.mark.cluster
def test_a_dask_cluster_runs_inside_a_block_and_its_jobs_are_sealed(tmp_path):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "dask"}
    with as_of("2026-01-15", on_error="record") as block:
        with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
            assert client.submit(sum, client.map(abs, [-1, -2])).result() == 3
            assert block.fatal_errors == []
            with pytest.raises(LeakError):
                client.submit(urlopen, "http://127.0.0.1:9/feed").result()
    assert {type(error) for error in block.fatal_errors} == {LeakError}
