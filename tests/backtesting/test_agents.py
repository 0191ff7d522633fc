import pytest
from langchain.agents import create_agent
from llama_index.core.agent.workflow import FunctionAgent

from backsearch.backtesting import Forecast
from langchain_backsearch import BackSearchToolkit
from llama_index_backsearch import BackSearchToolSpec
from tests.backtesting.forecasters import DATES, QUESTIONS
from tests.support.langchain_model import ScriptedChatModel
from tests.support.llamaindex_model import ScriptedLLM
from tests.support.service import EARLY, Fault


def langchain_sync(client):
    def forecaster(question):
        agent = create_agent(ScriptedChatModel(), BackSearchToolkit(client=client).get_tools())
        return Forecast(0.5, agent.invoke({"messages": question.text})["messages"][-1].text)

    return forecaster


def langchain_async(client):
    async def forecaster(question):
        agent = create_agent(ScriptedChatModel(), BackSearchToolkit(client=client).get_tools())
        return Forecast(0.5, (await agent.ainvoke({"messages": question.text}))["messages"][-1].text)

    return forecaster


def llamaindex(client):
    async def forecaster(question):
        tools = BackSearchToolSpec(client=client).to_tool_list()
        agent = FunctionAgent(llm=ScriptedLLM(), tools=tools, streaming=False)
        return Forecast(0.5, str(await agent.run(question.text)))

    return forecaster


pytestmark = pytest.mark.parametrize("build", [langchain_sync, langchain_async, llamaindex])


def test_concurrent_agents_each_read_their_own_date(service, run, build):
    """With every cell in flight at once, only the later ones' models see the later article."""
    service.delay = 0.02
    results = run(build(service.client()), QUESTIONS, DATES)
    assert ["FUTURE" in cell.rationale for cell in results.cells] == [False, True] * 3
    assert [len(cell.evidence) for cell in results.cells] == [1, 2] * 3


def test_an_agent_that_could_not_search_is_not_scored(service, run, build):
    """The cell fails whether the framework raises the outage or hands it to the model."""
    service.choose_fault = lambda received: Fault(503) if received.body["as_of"] == EARLY else None
    results = run(build(service.client(retry_timeout=0)), QUESTIONS[:1], DATES)
    assert [cell.probability for cell in results.cells] == [None, 0.5]
    assert results.failed[0].error.startswith("ServiceUnavailableError")
