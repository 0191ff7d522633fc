"""The plugin's handlers, without Hermes. test_in_hermes.py runs them in the real thing."""

import json

import pytest

import hermes_backsearch
from backsearch import AuthenticationError, ConfigurationError, as_of, sample_archive
from backsearch.tools import SearchTool
from tests.support.service import EARLY, EARLY_PAGE, KEY, LATE, LATE_PAGE, Fault


class Host:
    """Takes the plugin's registrations, as Hermes's context does."""

    def __init__(self):
        self.tools, self.hooks = {}, {}
        hermes_backsearch.register(self)

    def register_tool(self, name, **facts):
        self.tools[name] = facts

    def register_hook(self, name, callback):
        self.hooks[name] = callback

    def call(self, name, **arguments):
        return json.loads(self.tools[name]["handler"](arguments, task_id="t", session_id="s"))

    def replaced_answer(self, session_id="s"):
        return self.hooks["transform_llm_output"](response_text="0.7", session_id=session_id)

    def offered(self):
        return [name for name, facts in self.tools.items() if facts["check_fn"]()]

    def parameters(self, name):
        return self.tools[name]["schema"]["parameters"]


@pytest.fixture
def host(service, monkeypatch):
    monkeypatch.setenv("OPENREWARD_API_KEY", KEY)
    monkeypatch.setenv("OPENREWARD_SEARCH_URL", service.url)
    return Host()


@pytest.mark.parametrize("variable", ["OPENREWARD_API_KEY", "BACKSEARCH_ARCHIVE"])
def test_tools_are_offered_only_with_a_source(monkeypatch, variable):
    """The tools appear once a key or an archive is set, even after loading."""
    host = Host()
    assert host.offered() == []
    monkeypatch.setenv(variable, "given")
    assert host.offered() == ["backsearch", "backfetch"]


def test_parameters_are_the_official_ones(host):
    """The official plugin's parameters are all there, with one addition for each tool."""
    search, fetch = (set(host.parameters(name)["properties"]) for name in ("backsearch", "backfetch"))
    assert search == {"query", "as_of", "k", "allowed_domains", "blocked_domains", "max_age_days"}
    assert fetch == {"url", "as_of", "prompt", "offset"}


@pytest.mark.parametrize(("pin", "date"), [("", ["as_of"]), (" ", ["as_of"]), (EARLY, [])])
def test_date_is_required_unless_pinned(monkeypatch, pin, date):
    """The schema demands `as_of` only when the environment gives none."""
    monkeypatch.setenv("OPENREWARD_WEB_AS_OF", pin)
    host = Host()
    assert host.parameters("backsearch")["required"] == ["query", *date]
    assert host.parameters("backfetch")["required"] == ["url", *date]


def test_model_chooses_the_date_when_nothing_pins_it(host):
    """Unpinned, the model's date is the cutoff of a search and of a fetch."""
    assert len(host.call("backsearch", query="rates", as_of=LATE)["hits"]) == 2
    assert host.call("backfetch", url=LATE_PAGE["url"], as_of=LATE)["text"] == LATE_PAGE["text"]


def test_missing_date_is_the_models_to_mend(host, service):
    """With no date at all nothing is sent, and the model is asked for one."""
    assert "as_of is required" in host.call("backsearch", query="rates")["error"]
    assert service.requests == []
    assert host.replaced_answer() is None


@pytest.mark.parametrize(("asked", "used"), [(None, EARLY), (LATE, EARLY), ("2026-01-12", "2026-01-12")])
def test_pin_is_read_at_each_call(host, service, monkeypatch, asked, used):
    """The variable is a cutoff by itself, which the model can only narrow."""
    monkeypatch.setenv("OPENREWARD_WEB_AS_OF", EARLY)
    answer = host.call("backsearch", query="rates", as_of=asked)
    assert (answer["as_of"], [hit["url"] for hit in answer["hits"]]) == (used, [EARLY_PAGE["url"]])
    assert service.days == [used]


def test_archive_needs_no_key(monkeypatch):
    """An archive named in the environment is searched."""
    monkeypatch.setenv("BACKSEARCH_ARCHIVE", str(sample_archive()))
    assert Host().call("backsearch", query="policy rate", as_of=EARLY)["hits"]


def test_missing_page_does_not_fail_the_turn(host):
    """A recoverable error goes to the model, and the answer stands."""
    assert "error" in host.call("backfetch", url=LATE_PAGE["url"], as_of=EARLY)
    assert host.replaced_answer() is None


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Fault(401, {"message": f"{KEY} expired on {LATE}"}), "refused the API key"),
        (Fault(402, {"message": f"empty since {LATE}"}), "Top up"),
        (Fault(503, {"message": f"down since {LATE}"}, {"retry-after": 3600}), "ServiceUnavailableError"),
        (Fault(200, {"hits": [LATE_PAGE]}), "LeakError"),
    ],
)
def test_fatal_error_is_neither_empty_nor_a_leak(host, service, caplog, fault, words):
    """The model is told of the failure with no key or later date, and the turn's answer is withheld."""
    service.faults.append(fault)
    answer = host.call("backsearch", query="rates", as_of=EARLY)
    assert list(answer) == ["error"]
    assert "not an empty result" in answer["error"]
    for text in (answer["error"], host.replaced_answer()):
        assert words in text
        assert not any(secret in text for secret in (KEY, "2026-03", "FUTURE", LATE_PAGE["url"]))
    assert [record.levelname for record in caplog.records] == ["ERROR"]


@pytest.mark.parametrize(
    ("variable", "value"),
    [("BACKSEARCH_ARCHIVE", "news-2027.db"), ("OPENREWARD_WEB_AS_OF", "01/05/2027")],
)
def test_bad_setting_is_quoted_only_in_the_log(host, service, monkeypatch, caplog, variable, value):
    """A wrong setting fails the call, and its text, which may hold a later date, stays from the model."""
    monkeypatch.setenv(variable, value)
    assert "2027" not in host.call("backsearch", query="rates", as_of=EARLY)["error"]
    assert value in caplog.text
    assert service.requests == []


def test_unexpected_exception_is_treated_as_fatal(host, monkeypatch, caplog):
    """The text of an exception that is not ours goes to the log alone."""

    def broken(*_):
        raise OSError(KEY)

    monkeypatch.setattr(SearchTool, "call", broken)
    assert KEY not in host.call("backsearch", query="rates", as_of=EARLY)["error"]
    assert "OSError" in host.replaced_answer()
    assert "Traceback" in caplog.text


def test_failure_withholds_one_answer_of_its_own_session(host, service):
    """A later success does not hide the failure, and other sessions and turns are untouched."""
    service.faults.append(Fault(402))
    host.call("backsearch", query="rates", as_of=EARLY)
    assert host.call("backsearch", query="rates", as_of=EARLY)["hits"]
    assert host.replaced_answer("another") is None
    assert host.replaced_answer().startswith("No answer:")
    assert host.replaced_answer() is None


def test_block_raises_what_hermes_swallowed(host, service):
    """Inside a block, later calls send nothing and the block raises when it ends."""
    service.faults.append(Fault(401))
    with pytest.raises(AuthenticationError), as_of(EARLY):
        for _ in range(2):
            assert "error" in host.call("backsearch", query="rates")
    assert len(service.requests) == 1


def test_block_raises_when_there_is_no_source():
    """A client that cannot even be built fails the block too."""
    with pytest.raises(ConfigurationError), as_of(EARLY):
        Host().call("backsearch", query="rates")


def test_recency_comes_from_the_model_or_the_environment(host, monkeypatch, caplog):
    """The variable is the ceiling, and one that is no number fails the call."""
    assert len(host.call("backsearch", query="rates", as_of=LATE, max_age_days=30)["hits"]) == 1
    monkeypatch.setenv("BACKSEARCH_MAX_AGE_DAYS", "30")
    assert len(host.call("backsearch", query="rates", as_of=LATE, max_age_days=365)["hits"]) == 1
    monkeypatch.setenv("BACKSEARCH_HALF_LIFE_DAYS", "a week")
    assert "not an empty result" in host.call("backsearch", query="rates", as_of=LATE)["error"]
    assert "BACKSEARCH_HALF_LIFE_DAYS" in caplog.text


def test_a_prompt_gets_the_services_summary_as_in_the_official_plugin(host):
    assert host.call("backfetch", url=EARLY_PAGE["url"], as_of=EARLY, prompt="why")["text"] == "In short: why"
