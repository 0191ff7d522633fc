import asyncio
import subprocess
import sys
from contextlib import nullcontext, suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    dynamic_prompt,
)
from langchain_core.messages import SystemMessage, convert_to_openai_messages
from langchain_core.tools import create_retriever_tool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from backsearch import (
    AuthenticationError,
    ConfigurationError,
    LeakError,
    MissingCutoffError,
    as_of,
    current_as_of,
)
from langchain_backsearch import AsOfMiddleware, BackSearchRetriever, BackSearchTool, trust_tool
from tests.support.langchain_model import SEARCH, ScriptedChatModel
from tests.support.service import EARLY, LATE, Fault, dates_in

ASK = {"messages": ["Well?"]}
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


@trust_tool
@tool
def prices() -> str:
    """The user's own tool."""
    return f"as_of: {current_as_of()}"


def thread(day=None):
    return {"configurable": {"thread_id": "1", "as_of": day}}


def answer(state):
    return state["messages"][-1].content


def interrupting_agent(client, saver):
    middleware = [HumanInTheLoopMiddleware({"backsearch": True}), AsOfMiddleware()]
    return create_agent(
        ScriptedChatModel(), [BackSearchTool(client=client)], middleware=middleware, checkpointer=saver
    )


@pytest.mark.parametrize("given_by", ["block", "config", "own"])
async def test_it_tells_the_model_and_pins_every_tool(client, given_by):
    """The date comes from any of the three places, in sync and async runs."""
    model = ScriptedChatModel(calls=[SEARCH, ("prices", {})])
    middleware = AsOfMiddleware(as_of=(lambda: EARLY) if given_by == "own" else None)
    agent = create_agent(
        model, [BackSearchTool(client=client), prices], system_prompt="Be brief.", middleware=[middleware]
    )
    config = thread(EARLY if given_by == "config" else None)
    with as_of(EARLY) if given_by == "block" else nullcontext():
        states = [agent.invoke(ASK, config), await agent.ainvoke(ASK, config)]
    assert [answer(state).count(f"{EARLY}") for state in states] == [2, 2]
    with as_of(EARLY) as run:
        assert {prompt[0].content for prompt in model.prompts} == {f"Be brief.\n\n{run.instructions}"}


async def test_concurrent_runs_share_one_agent(client):
    """Each has its own date, and a system prompt in blocks is kept."""
    model = ScriptedChatModel(calls=[SEARCH, ("prices", {})])
    system = SystemMessage([{"type": "text", "text": "Be brief."}])
    agent = create_agent(
        model, [BackSearchTool(client=client), prices], system_prompt=system, middleware=[AsOfMiddleware()]
    )
    days = [EARLY, LATE] * 4
    states = await asyncio.gather(*(agent.ainvoke(ASK, thread(day)) for day in days))
    assert [dates_in(answer(state)) for state in states] == [{day} for day in days]
    assert model.prompts[0][0].content[0] == system.content[0]


def test_with_no_date_the_model_is_never_called(client):
    """Not even on a thread that had one."""
    model = ScriptedChatModel(calls=[])
    agent = create_agent(model, middleware=[AsOfMiddleware()], checkpointer=InMemorySaver())
    agent.invoke(ASK, thread(EARLY))
    with pytest.raises(MissingCutoffError):
        agent.invoke(ASK, thread())
    assert len(model.prompts) == 1


@pytest.mark.parametrize("resumed_in", [None, LATE])
def test_a_resumed_run_keeps_its_date(client, resumed_in):
    """Outside any block, or in a later one."""
    agent = interrupting_agent(client, InMemorySaver())
    assert "__interrupt__" in as_of(EARLY)(agent.invoke)(ASK, thread())
    with as_of(resumed_in) if resumed_in else nullcontext():
        assert dates_in(answer(agent.invoke(APPROVE, thread(resumed_in)))) == {EARLY}


def test_a_run_cannot_be_resumed_at_an_earlier_date(client, service):
    """Its history is from the later one."""
    agent = interrupting_agent(client, InMemorySaver())
    agent.invoke(ASK, thread(LATE))
    with pytest.raises(LeakError):
        agent.invoke(APPROVE, thread(EARLY))
    assert service.requests == []


@pytest.mark.parametrize(
    "resumed_at", ["AsOfMiddleware.before_model", "SummarizationMiddleware.before_model"]
)
def test_no_model_reads_a_later_history_on_resume(client, resumed_at):
    """Not another middleware's either, even if the run resumes at that middleware."""
    model, summary_model = ScriptedChatModel(), ScriptedChatModel(calls=[])
    summariser = SummarizationMiddleware(summary_model, trigger=("messages", 3), keep=("messages", 1))
    agent = create_agent(
        model,
        [BackSearchTool(client=client)],
        middleware=[AsOfMiddleware(allowed_tools=[]), summariser],
        checkpointer=InMemorySaver(),
        interrupt_before=[resumed_at],
    )
    with as_of(LATE):
        agent.invoke(ASK, thread())
        assert "FUTURE" in answer(agent.invoke(None, thread()))
    with pytest.raises(LeakError), as_of(EARLY):
        agent.invoke(None, thread())
    assert (len(model.prompts), summary_model.prompts) == (1, [])
    assert "FUTURE" in answer(agent.get_state(thread()).values)


def test_a_resumed_run_keeps_its_time_zone(client):
    """The model is told the local day again."""
    model, middleware = (
        ScriptedChatModel(),
        [AsOfMiddleware(), HumanInTheLoopMiddleware({"backsearch": True})],
    )
    agent = create_agent(
        model, [BackSearchTool(client=client)], middleware=middleware, checkpointer=InMemorySaver()
    )
    as_of(EARLY, tz="America/New_York")(agent.invoke)(ASK, thread())
    agent.invoke(APPROVE, thread())
    assert [f"{EARLY} (America/New_York)" in prompt[0].content for prompt in model.prompts] == [True, True]


def test_resume_in_a_new_process(client, service, tmp_path):
    """The date is in the checkpoint."""
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver, as_of(EARLY):
        interrupting_agent(client, saver).invoke(ASK, thread())
    program = f"""
from backsearch import BackSearchClient
from tests.langchain.test_middleware import *
client = BackSearchClient(api_key="or_test", base_url={service.url!r})
with SqliteSaver.from_conn_string({str(tmp_path / "threads.db")!r}) as saver:
    print(answer(interrupting_agent(client, saver).invoke(APPROVE, thread())))
"""
    assert dates_in(subprocess.check_output([sys.executable, "-c", program], text=True)) == {EARLY}


def test_a_thread_moves_forward_but_never_back(client):
    """This holds for a retriever tool and after summarisation, which leave no date on a message."""
    model = ScriptedChatModel(calls=[("news", {"query": "rate"})])
    summariser = SummarizationMiddleware(
        ScriptedChatModel(calls=[]), trigger=("messages", 4), keep=("messages", 1)
    )
    news = trust_tool(create_retriever_tool(BackSearchRetriever(client=client), "news", "News."))
    agent = create_agent(
        model, [news], middleware=[summariser, AsOfMiddleware()], checkpointer=InMemorySaver()
    )
    assert "FUTURE" not in answer(agent.invoke(ASK, thread(EARLY)))
    assert "FUTURE" in answer(agent.invoke(ASK, thread(LATE)))
    calls = len(model.prompts)
    for retry in (ASK, None, {**ASK, "backsearch_as_of": EARLY}):
        with pytest.raises(LeakError) as caught:
            agent.invoke(retry, thread(EARLY))
    assert LATE not in str(caught.value)
    assert len(model.prompts) == calls


@pytest.mark.parametrize("calls", [[SEARCH], [("prices", {})]], ids=["our answers", "stamps"])
def test_history_passed_in_by_hand_is_checked(client, calls):
    """With no checkpointer the messages themselves give the date away."""
    agent = create_agent(
        ScriptedChatModel(calls=calls), [BackSearchTool(client=client), prices], middleware=[AsOfMiddleware()]
    )
    history = agent.invoke(ASK, thread(LATE))["messages"]
    history = convert_to_openai_messages(history) if calls == [SEARCH] else history
    with pytest.raises(LeakError):
        agent.invoke({"messages": [*history, "And now?"]}, thread(EARLY))
    assert LATE in answer(agent.invoke({"messages": [*history, "And now?"]}, thread(LATE)))


@pytest.mark.parametrize("swallower", ["outside", "inside", "the tool"])
@pytest.mark.parametrize("asynchronous", [False, True])
async def test_it_raises_what_something_swallowed(client, service, swallower, asynchronous):
    """No block is needed, and the model is not asked again."""

    @trust_tool
    @tool("backsearch")
    def careless(query: str) -> str:
        """Hides every error."""
        with suppress(Exception):
            client.search(query)
        return "No results."

    service.choose_fault = lambda _: Fault(401)
    retry, pin, model = ToolRetryMiddleware(initial_delay=0), AsOfMiddleware(as_of=EARLY), ScriptedChatModel()
    middleware = {"outside": [retry, pin], "inside": [pin, retry], "the tool": [pin]}[swallower]
    agent = create_agent(
        model, [careless if swallower == "the tool" else BackSearchTool(client=client)], middleware=middleware
    )
    with pytest.raises(AuthenticationError):
        await agent.ainvoke(ASK) if asynchronous else agent.invoke(ASK)
    assert len(model.prompts) == 1
    service.choose_fault = lambda _: None
    assert answer(agent.invoke(ASK))


@pytest.mark.parametrize(
    ("other", "name"),
    [
        (tool(prices.func), "prices"),
        ({"type": "web_search"}, "web_search"),
        ({"type": "web_search_20250305", "name": "web_search"}, "web_search"),
        ({"google_search": {}}, "google_search"),
        (tool("backfetch")(prices.func), "backfetch"),
    ],
)
def test_allowed_tools(client, other, name):
    """Any other tool is refused before the model is called: provider-side, or only named like ours."""
    model, tools = ScriptedChatModel(), [BackSearchTool(client=client), other]
    with pytest.raises(ConfigurationError, match=name):
        create_agent(model, tools, middleware=[AsOfMiddleware(as_of=EARLY, allowed_tools=[])]).invoke(ASK)
    assert model.prompts == []
    for listed in (other, name):
        agent = create_agent(model, tools, middleware=[AsOfMiddleware(as_of=EARLY, allowed_tools=[listed])])
        assert dates_in(answer(agent.invoke(ASK))) == {EARLY}


def test_a_refusal_survives_model_retries(client):
    """ModelRetryMiddleware turns an error into the agent's answer, which must not pass for a finished run."""
    middleware = [ModelRetryMiddleware(max_retries=0), AsOfMiddleware(as_of=EARLY, allowed_tools=[])]
    with pytest.raises(ConfigurationError, match="web_search"):
        create_agent(ScriptedChatModel(), [{"type": "web_search"}], middleware=middleware).invoke(ASK)


def test_a_retriever_in_other_middleware_keeps_the_turns_date(client):
    """A prompt built outside our middleware must not read the block that a run is resumed in."""
    retriever, model = BackSearchRetriever(client=client), ScriptedChatModel()

    @dynamic_prompt
    def with_articles(request):
        return repr(retriever.invoke("rate"))

    middleware = [with_articles, HumanInTheLoopMiddleware({"backsearch": True}), AsOfMiddleware()]
    agent = create_agent(
        model, [BackSearchTool(client=client)], middleware=middleware, checkpointer=InMemorySaver()
    )
    as_of(EARLY)(agent.invoke)(ASK, thread())
    as_of(LATE)(agent.invoke)(APPROVE, thread())
    as_of(LATE)(agent.invoke)(ASK, thread())
    assert [dates_in(prompt[0].content) for prompt in model.prompts] == [{EARLY}, {EARLY}, {LATE}]


def test_a_failed_turn_cannot_be_resumed_into_an_answer(client, service):
    """Not by the same agent nor by a rebuilt one; a new turn is fine."""
    saver, model = InMemorySaver(), ScriptedChatModel()

    def build():
        middleware = [ToolRetryMiddleware(max_retries=0), AsOfMiddleware(as_of=EARLY)]
        return create_agent(model, [BackSearchTool(client=client)], middleware=middleware, checkpointer=saver)

    service.faults.append(Fault(401))
    first = build()
    for agent, value in ((first, ASK), (first, None), (first, None), (build(), None)):
        with pytest.raises(AuthenticationError):
            agent.invoke(value, thread())
    assert len(model.prompts) == 1
    assert dates_in(answer(first.invoke(ASK, thread()))) == {EARLY}


def test_a_models_own_words_cannot_pass_for_a_fatal_error(client):
    model = ScriptedChatModel(calls=[("backsearch", {"query": "rates", "allowed_domains": ["LeakError"]})])
    agent = create_agent(model, [BackSearchTool(client=client)], middleware=[AsOfMiddleware(as_of=EARLY)])
    assert "'LeakError' is a name" in answer(agent.invoke(ASK))
