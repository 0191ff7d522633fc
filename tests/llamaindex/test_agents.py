"""The date and fatal errors in LlamaIndex's agents, with runs at two dates sharing one agent."""

import asyncio

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent, ReActAgent
from llama_index.core.workflow import Context, JsonSerializer
from llama_index.llms.openai import OpenAI

from backsearch import AuthenticationError, BackSearchWarning, LeakError, MissingCutoffError, as_of
from llama_index_backsearch import BackSearchToolSpec, StopOnFatalError
from tests.support.llamaindex_model import SEARCH, ScriptedLLM
from tests.support.model_server import ModelServer, assert_portable
from tests.support.service import EARLY, EARLY_PAGE, LATE, Fault, dates_in

DAYS = [EARLY, LATE] * 3


class StoppingFunctionAgent(StopOnFatalError, FunctionAgent):
    pass


class StoppingReActAgent(StopOnFatalError, ReActAgent):
    pass


STOCK, STOPPING = [FunctionAgent, ReActAgent], [StoppingFunctionAgent, StoppingReActAgent]
in_workflow_or_not = pytest.mark.parametrize("in_workflow", [False, True], ids=["alone", "AgentWorkflow"])


def build(kind, client, in_workflow=False, **options):
    llm = ScriptedLLM(calls=[SEARCH, ("backfetch", {"url": EARLY_PAGE["url"]})])
    agent = kind(tools=BackSearchToolSpec(client=client, **options).to_tool_list(), llm=llm)
    return (AgentWorkflow([agent]) if in_workflow else agent), llm


async def ask(agent, day, **options):
    with as_of(day):
        return str(await agent.run("Well?", **options))


@in_workflow_or_not
@pytest.mark.parametrize("kind", STOCK + STOPPING)
async def test_each_run_keeps_its_date(client, kind, in_workflow):
    """Also when a bound call's handler is awaited in another block."""
    agent, _ = build(kind, client, in_workflow)
    assert list(map(dates_in, await asyncio.gather(*(ask(agent, day) for day in DAYS)))) == [
        {day} for day in DAYS
    ]
    handler = as_of(EARLY).bind(agent.run)("Well?")
    with as_of(LATE):
        assert dates_in(await handler) == {EARLY}


@in_workflow_or_not
@pytest.mark.parametrize("kind", STOCK)
async def test_a_stock_agent_swallows_a_fatal_error_but_the_block_raises_it(
    client, service, kind, in_workflow
):
    """The agent does answer."""
    service.choose_fault = lambda _: Fault(401)
    with pytest.raises(AuthenticationError), as_of(EARLY):
        answer = await build(kind, client, in_workflow)[0].run("Well?")
    assert "refused the API key" in str(answer)


@in_workflow_or_not
@pytest.mark.parametrize("kind", STOPPING)
async def test_the_mixin_stops_an_agent_at_once(client, service, kind, in_workflow):
    """No block is needed, the stream of events ends, and the model is not asked again."""
    service.choose_fault = lambda _: Fault(401)
    agent, llm = build(kind, client, in_workflow, as_of=EARLY)
    handler = agent.run("Well?")
    with pytest.raises(AuthenticationError):
        async for _ in handler.stream_events():
            pass
        await handler
    with pytest.raises(AuthenticationError):
        await handler
    assert len(llm.prompts) == 1


async def test_limit_with_no_block_only_the_mixin_stops_an_agent(client, service, caplog):
    """A stock agent goes on with the error as its evidence; the log says so."""
    assert "No cutoff date" in str(await build(FunctionAgent, client)[0].run("Well?"))
    assert "MissingCutoffError" in caplog.text
    with pytest.raises(MissingCutoffError):
        await build(StoppingFunctionAgent, client)[0].run("Well?")
    assert service.requests == []


def test_the_mixin_in_the_wrong_place_is_refused():
    """There it would silently do nothing."""
    with pytest.raises(TypeError, match="first"):

        class Agent(FunctionAgent, StopOnFatalError):
            pass

    with pytest.raises(TypeError, match="each of its agents"):

        class Team(StopOnFatalError, AgentWorkflow):
            pass


@pytest.mark.filterwarnings("ignore:Skipping serialization of known unserializable key")
@in_workflow_or_not
@pytest.mark.parametrize("kind", [FunctionAgent, StoppingFunctionAgent])
async def test_a_context_moves_forward_but_never_back(client, kind, in_workflow):
    """The stamp is saved with the context; the mixin refuses before the model reads anything."""
    agent, llm = build(kind, client, in_workflow)
    context = Context(agent)
    assert [dates_in(await ask(agent, day, ctx=context)) for day in (EARLY, LATE)] == [{EARLY}, {LATE}]
    restored = Context.from_dict(
        agent, context.to_dict(serializer=JsonSerializer()), serializer=JsonSerializer()
    )
    asked = len(llm.prompts)
    with pytest.raises(LeakError):
        await ask(agent, EARLY, ctx=restored)
    assert (len(llm.prompts) == asked) is (kind is StoppingFunctionAgent)


async def test_predict_and_call(client, service):
    """It keeps the date, and cannot hide a fatal error from the block."""
    tools, llm = BackSearchToolSpec(client=client).to_tool_list(), ScriptedLLM()
    with as_of(EARLY):
        assert (
            dates_in(llm.predict_and_call(tools, "Well?"))
            == dates_in(await llm.apredict_and_call(tools, "Well?"))
            == {EARLY}
        )
    service.faults.append(Fault(401))
    with pytest.raises(AuthenticationError), as_of(LATE):
        llm.predict_and_call(tools, "Well?", error_on_tool_error=False)


async def test_an_agent_on_the_wire(client):
    """The real OpenAI client sends our schemas and our answers as they are."""
    tools = BackSearchToolSpec(client=client).to_tool_list()
    calls = [
        ("backsearch", {"query": "rate", "as_of": LATE}),
        ("backfetch", {"url": "https://wire.example/cut"}),
    ]
    with ModelServer(calls) as server, as_of(EARLY):
        llm = OpenAI(model="gpt-4o-mini", api_base=server.url, api_key="unused", reuse_client=True)
        await FunctionAgent(tools=tools, llm=llm, streaming=False).run("Well?")
        await llm._get_aclient().close()
        expected = {f"call_{n}": tools[n](**arguments).content for n, (_, arguments) in enumerate(calls)}
    first, second = (request.body for request in server.requests)
    assert [tool["function"]["name"] for tool in first["tools"]] == ["backsearch", "backfetch"]
    for tool in first["tools"]:
        assert_portable(tool)
    assert {message["tool_call_id"]: message["content"] for message in second["messages"][2:]} == expected
    assert dates_in(expected) == {EARLY}


async def test_a_bound_run_raises_when_its_handler_is_awaited(client, service):
    """The handler is returned long before the agent searches."""
    run = as_of(EARLY).bind(build(FunctionAgent, client)[0].run)
    service.faults.append(Fault(401))
    with pytest.raises(AuthenticationError):
        await run("Well?")
    handler = run("Well?")
    assert [event async for event in handler.stream_events()]
    assert dates_in(await handler) == {EARLY}


async def test_the_mixin_lets_a_tool_undercut_its_block(client):
    """That earns a warning, not a LeakError."""
    with pytest.warns(BackSearchWarning, match="backtest"):
        assert dates_in(await ask(build(StoppingFunctionAgent, client, as_of=EARLY)[0], LATE)) == {EARLY}
