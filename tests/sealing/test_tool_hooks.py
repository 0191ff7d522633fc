"""What a block's options and LangChain's config do to a framework's tools, and what the hooks leave alone."""

import asyncio
import json

import pytest
import requests
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListChatModel, FakeStreamingListLLM
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langchain_tavily import TavilySearch
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.tools import FunctionTool

from backsearch import ConfigurationError, LeakError, as_of, current_as_of
from backsearch.tools import pin_tool
from langchain_backsearch import AsOfMiddleware, trust_tool
from langchain_backsearch._reach import reach_of
from tests.pinning.prices import CLOSES, DAY, VISIBLE, aprices, listed, prices
from tests.support.langchain_model import ScriptedChatModel
from tests.support.llamaindex_model import ScriptedLLM

ASK = {"messages": ["Well?"]}


def langchain_agent(function):
    model = ScriptedChatModel(calls=[("closes", {"ticker": "NVC"})])
    return create_agent(model, [tool("closes")(function)], middleware=[AsOfMiddleware(allowed_tools=[])])


async def ask_llamaindex(function):
    llm = ScriptedLLM(calls=[("closes", {"ticker": "NVC"})])
    return str(
        await FunctionAgent(tools=[FunctionTool.from_defaults(function, "closes")], llm=llm).run("Well?")
    )


CALLERS = {
    "langchain": lambda: langchain_agent(prices).invoke(ASK)["messages"][-1].text,
    "async langchain": lambda: asyncio.run(langchain_agent(aprices).ainvoke(ASK))["messages"][-1].text,
    "llamaindex": lambda: FunctionTool.from_defaults(prices, "closes")(ticker="NVC").content,
    "async llamaindex": lambda: asyncio.run(ask_llamaindex(aprices)),
}
each_caller = pytest.mark.parametrize("call", CALLERS.values(), ids=CALLERS)


@each_caller
def test_pins_filters_a_tool_by_its_name_for_this_block_only(call):
    with as_of(DAY, pins={"closes": {"date_key": "date"}}) as run:
        assert json.loads(call().replace("'", '"')) == VISIBLE
    assert listed(run) == [("closes", "filtered")]
    with pytest.raises((LeakError, ConfigurationError), match="closes"), as_of(DAY):
        call()


@each_caller
def test_pins_gives_a_text_in_place_of_a_tool(call):
    with as_of(DAY, pins={"closes": "Not available."}) as run:
        assert call() == "Not available."
    assert listed(run) == [("closes", "replaced")]


@each_caller
def test_a_pin_that_does_not_fit_its_tool_fails_the_block(call):
    with pytest.raises(ConfigurationError, match="until"), as_of(DAY, pins={"closes": {"date_arg": "until"}}):
        call()


def test_a_stock_search_tool_is_a_wrapper_only_with_web(client, world):
    stock = TavilySearch(tavily_api_key="unused", api_base_url=world.url)
    with pytest.raises(LeakError, match="web=client"), as_of(DAY):
        stock.invoke("rate")
    with as_of(DAY, web=client):
        assert reach_of(stock).is_wrapper
    assert world.paths == []


def test_a_page_reader_runs_sealed_with_web(client, world):
    url = f"{world.url}/feed"
    read = tool("read", description="Read.")(lambda: requests.get(url).text)
    with pytest.raises(LeakError, match=world.host), as_of(DAY, web=client) as run:
        read.invoke({})
    assert (listed(run), world.paths) == ([("read", "wrapper")], [])
    mixed = tool("mixed", description="Read.")(lambda: (requests.get(url).text, CLOSES))
    with pytest.raises(LeakError, match="CLOSES"), as_of(DAY, web=client):
        mixed.invoke({})


@pytest.mark.parametrize(
    "run",
    [
        lambda each, config: each.invoke({}, config),
        lambda each, config: asyncio.run(each.ainvoke({}, config)),
    ],
)
def test_a_configured_date_is_a_block_around_the_call(run):
    config, pinned = {"configurable": {"as_of": DAY}}, pin_tool(prices, date_key="date")
    with pytest.raises(LeakError, match="'prices'"):
        run(tool(prices), config)
    assert run(tool(prices), None) == CLOSES
    wrapper = tool("wrapper", description="Wraps.")(lambda: pinned())
    assert run(wrapper, config) == VISIBLE
    with as_of("2024-06-01"):
        assert run(wrapper, config) == VISIBLE
    with as_of("2023-02-28"):
        assert run(wrapper, config) == VISIBLE[:1]
    assert str(run(trust_tool(tool("day", description="Day.")(lambda: current_as_of())), config)) == DAY
    assert current_as_of() is None


@pytest.mark.parametrize("kind", [FakeStreamingListLLM, FakeListChatModel])
async def test_callbacks_are_dispatched_as_they_are_outside_a_block(kind):
    class Inline(BaseCallbackHandler):
        run_inline, starts = True, 0

        def on_llm_start(self, *args, **kwargs):
            self.starts += 1

    async def observe():
        model, tracer, inline = kind(responses=["Yes"]), RunCollectorCallbackHandler(), Inline()
        events = [each["event"] async for each in model.astream_events("Well?")]
        await model.ainvoke("Well?", {"callbacks": [tracer]})
        await model.ainvoke("Well?", {"callbacks": [inline]})
        return events, [each.run_type for each in tracer.traced_runs], inline.starts

    outside = await observe()
    with as_of(DAY) as run:
        assert await observe() == outside
    assert all(outside)
    assert run.usage.model_calls == 3
