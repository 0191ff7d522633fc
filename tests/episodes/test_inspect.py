"""The Inspect AI example, run by Inspect against a scripted model on loopback (make test-inspect)."""

import pytest

from tests.episodes.policy import REWARDS, Policy, assert_each_saw_its_own_date, import_example
from tests.support.service import Fault

pytestmark = pytest.mark.inspect


@pytest.fixture
def example(monkeypatch, tmp_path):
    for variable in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):  # where Inspect keeps its traces
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("LOCAL_API_KEY", "unused")
    monkeypatch.chdir(tmp_path)
    return import_example("inspect_task", monkeypatch)


def evaluate(example, policy, **options):
    import inspect_ai

    (log,) = inspect_ai.eval(
        example.forecasting(),
        model="openai-api/local/m",
        model_base_url=policy.url,
        model_args={"stream": False},
        display="none",
        ctl_server=False,
        **options,
    )
    return log


def test_samples_keep_their_dates_and_get_their_rewards(example):
    with Policy() as policy:
        log = evaluate(example, policy)
    assert log.status == "success", log.error
    scores = [sample.scores["reward"].value for sample in log.samples]
    assert scores == pytest.approx([REWARDS[sample.metadata["id"]] for sample in log.samples])
    assert_each_saw_its_own_date(policy)


def test_an_outage_fails_the_sample_and_gives_no_score(example, service, monkeypatch):
    service.choose_fault = lambda received: Fault(503)
    monkeypatch.setattr(example, "client", service.client(retry_timeout=0))
    with Policy() as policy:
        log = evaluate(example, policy, fail_on_error=False)
    assert len(log.samples) == 4
    for sample in log.samples:
        assert "ServiceUnavailableError" in sample.error.message
        assert not sample.scores
