"""Agents and clients that use no HTTP library of Python's. Each is pointed at loopback."""

import asyncio
import json
from contextlib import suppress

import pytest

from backsearch import CacheMissError, LeakError, ServiceUnavailableError, as_of
from backsearch.tools import trust_tool
from tests.support.hooks import missing_hooks
from tests.support.providers import MARK

pytestmark = [pytest.mark.agents, pytest.mark.filterwarnings("default")]
DAY = "2024-05-10"


def with_primp(url):
    import primp

    return primp.Client().request("GET", url).text


def with_async_primp(url):
    import primp

    async def get():
        return (await primp.AsyncClient().get(url)).text

    return asyncio.run(get())


def with_primps_function(url):
    import primp

    return primp.get(url=url).text


def with_pycurl(url):
    import pycurl

    curl = pycurl.Curl()
    curl.setopt(curl.URL, url)
    return curl.perform_rs()


@pytest.mark.parametrize("get", [with_primp, with_async_primp, with_primps_function, with_pycurl])
def test_a_native_client_follows_the_rules_for_hosts_and_outages(world, get):
    with pytest.raises(LeakError, match=world.host), as_of(DAY), suppress(Exception):
        get(f"{world.url}/feed")
    assert world.paths == []
    with as_of(DAY, allowed_hosts=[world.host]):
        assert MARK in get(f"{world.url}/feed")
    with pytest.raises(ServiceUnavailableError, match="503"), as_of(DAY):
        trust_tool(lambda: [get(world.url + path) for path in ("/status/503", "/feed")])()


def test_every_native_target_is_still_there(world):
    assert missing_hooks("primp", "pycurl", "litellm.rust_bridge.runtime") == []


def test_smolagents_stock_search_stops_and_names_the_fix(world, monkeypatch):
    from smolagents import DuckDuckGoSearchTool, OpenAIServerModel, ToolCallingAgent

    monkeypatch.setenv("DDGS_PROXY", world.url)
    world.calls = [("web_search", {"query": "rates"})]
    agent = ToolCallingAgent([DuckDuckGoSearchTool()], OpenAIServerModel("m"), verbosity_level=-1)
    with pytest.raises(LeakError, match=rf"{__file__}.*web=client"), as_of(DAY):
        agent.run("Will the bank cut?")
    assert world.paths == ["/v1/chat/completions"]


def test_dspys_react_stops_and_the_setting_that_it_is_told_of_works(world, monkeypatch, tmp_path):
    monkeypatch.setenv("DSPY_CACHEDIR", str(tmp_path / "dspy"))
    import dspy

    call = {"name": "submit", "args": {"answer": "No."}}
    world.reply = json.dumps({"next_thought": "Done.", "tool_calls": {"tool_calls": [call]}})

    def ask(**options):
        model = dspy.LM("openai/m", api_base=f"{world.url}/v1", cache=False, **options)
        with dspy.context(lm=model, adapter=dspy.JSONAdapter()):
            return dspy.ReAct("question -> answer", tools=[])(question="Will the bank cut?").answer

    with pytest.raises(LeakError, match='engine="litellm"'), as_of(DAY):
        ask()
    assert world.paths == []
    for offline in (False, True):
        with as_of(DAY, cache=tmp_path / "evidence.db", offline=offline):
            assert ask(engine="litellm") == "No."
    sent = len(world.paths)
    with pytest.raises(CacheMissError):
        with as_of(DAY, cache=tmp_path / "evidence.db", offline=True, allowed_hosts=[world.host]):
            ask()
    assert len(world.paths) == sent


def test_litellms_rust_path_is_refused(world):
    import litellm

    messages = [{"role": "user", "content": "Will the bank cut?"}]
    options = {"model": "anthropic/m", "max_tokens": 9, "api_base": world.url, "api_key": "unused"}
    with pytest.raises(LeakError, match=r"litellm\.completion"), as_of(DAY):
        asyncio.run(litellm.anthropic.messages.acreate(messages=messages, **options))
    assert world.paths == []
    with as_of(DAY):
        assert litellm.completion(messages=messages, **options).choices


def test_mlflows_tracing_needs_no_vouching(world, monkeypatch):
    for name, value in {"DISABLE_TELEMETRY": "true", "ENABLE_ASYNC_TRACE_LOGGING": "false"}.items():
        monkeypatch.setenv(f"MLFLOW_{name}", value)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", world.url)
    import mlflow
    import requests

    mlflow.tracing.set_destination(mlflow.entities.MlflowExperimentLocation("1"))
    with as_of(DAY):
        assert mlflow.trace(lambda: 1)() == 1
    assert any("traces" in path for path in world.paths)
    with pytest.raises(LeakError), as_of(DAY):
        mlflow.trace(requests.get)(f"{world.url}/feed")
    assert "/feed" not in world.paths
