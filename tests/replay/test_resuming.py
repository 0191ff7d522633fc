"""Resuming with a forecaster that the same function built from another model or other tools."""

import pytest

import langchain_backsearch
import llama_index_backsearch
from backsearch import BackSearchWarning
from backsearch.backtesting import Question, backtest
from tests.replay.models import chat_openai, openai_like
from tests.support.service import EARLY


@pytest.mark.parametrize("change", [{"searches": False}, {"temperature": 0.5}, {"model": "gpt-4o-mini"}])
@pytest.mark.parametrize("framework", ["langchain", "llamaindex"])
def test_other_tools_or_model_settings_are_warned_of(client, service, file, tmp_path, framework, change):
    def run(searches=True, offline=False, **settings):
        if framework == "langchain":
            cache = langchain_backsearch.ModelCache(file, offline=offline)
            model = chat_openai(service.url, cache=cache, **settings)
            tool = langchain_backsearch.BackSearchTool(client=client)
        else:
            model = llama_index_backsearch.CachedLLM(openai_like(service.url, **settings), file, offline)
            tool = llama_index_backsearch.BackSearchTool(client=client)
        tools = [tool] if searches else []

        def forecast(question):
            return 0.7 if model and tools else 0.5

        backtest(forecast, [Question("cut", "Will it cut?")], EARLY, out=tmp_path / "run", progress=False)

    run()
    run(offline=True, api_key="a colleague's", timeout=5)
    with pytest.warns(BackSearchWarning, match="code has changed"):
        run(**change)
