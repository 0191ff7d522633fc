"""The agents whose runs release 0.2.0 recorded in `evidence-v1-*.db`, written as its manual showed.

Keys hold base URLs, so the addresses are those of the loopback servers that were recorded. The model there
was scripted, and the documents are made up. A change to anything that the model is sent makes the files miss.
"""

import random

from pydantic import BaseModel

from backsearch import BackSearchClient, as_of
from backsearch.sources import Wikipedia
from tests.replay.models import chat_openai, openai_like

MODEL_URL, SEARCH_URL, WIKI_URL = (f"http://127.0.0.1:{port}" for port in (18731, 18732, 18733))
BLOCKS = [("2026-01-15", 0), ("2026-01-15", 1), ("2026-03-15", 0)]
QUESTION = "Will the bank cut its rate?"


class Chance(BaseModel):
    probability: float


def prices(symbol: str) -> list[dict]:
    """Daily closing prices."""
    days = ["2026-01-09", "2026-01-13", "2026-01-14", "2026-03-12", "2026-04-01"]
    return [{"date": day, "close": round(random.uniform(10, 99), 2)} for day in days]


def volume(symbol: str, end: str = "") -> str:
    """Shares traded up to a day."""
    return f"{random.randrange(10**6)} shares of {symbol} by {end}"


def dividends(symbol: str, end: str = "") -> str:
    """Dividends paid up to a day."""
    raise LookupError(f"No dividends of {symbol}, says record {random.randrange(10**6)}.")


def pinned(pin_tool, make_tool, **replay):
    return [
        pin_tool(make_tool(prices), date_key="date", **replay),
        pin_tool(make_tool(volume), date_arg="end", **replay),
        pin_tool(make_tool(dividends), date_arg="end", recoverable=LookupError, **replay),
    ]


async def langchain_run(file, offline):
    from langchain.agents import create_agent
    from langchain_core.language_models import FakeListLLM
    from langchain_core.tools import tool

    from langchain_backsearch import BackSearchToolkit, ModelCache, pin_tool

    client = BackSearchClient(api_key="none", base_url=SEARCH_URL, cache=file, offline=offline)
    tools = BackSearchToolkit(client=client).get_tools() + pinned(pin_tool, tool, cache=file, offline=offline)
    model = chat_openai(MODEL_URL, cache=ModelCache(file, offline))
    text_model = FakeListLLM(responses=["Unlikely."], cache=ModelCache(file, offline))
    messages = (await create_agent(model, tools).ainvoke({"messages": QUESTION}))["messages"]
    return {
        "tools": sorted(message.text for message in messages if message.type == "tool"),
        "answer": messages[-1].text,
        "structured": model.with_structured_output(Chance).invoke(QUESTION).probability,
        "text": text_model.invoke(QUESTION),
    }


async def llamaindex_run(file, offline):
    from llama_index.core import PromptTemplate
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.query_engine import RetrieverQueryEngine
    from llama_index.core.tools import FunctionTool

    from llama_index_backsearch import BackSearchRetriever, BackSearchToolSpec, CachedLLM, pin_tool

    client = BackSearchClient(api_key="none", base_url=SEARCH_URL, cache=file, offline=offline)
    tools = BackSearchToolSpec(client=client).to_tool_list()
    tools += pinned(pin_tool, FunctionTool.from_defaults, cache=file, offline=offline)
    llm = CachedLLM(openai_like(MODEL_URL), file, offline)
    reply = await FunctionAgent(llm=llm, tools=tools).run(QUESTION)
    engine = RetrieverQueryEngine.from_args(BackSearchRetriever(client=client), llm=llm)
    return {
        "tools": sorted(call.tool_output.content for call in reply.tool_calls),
        "answer": str(reply),
        "structured": llm.structured_predict(Chance, PromptTemplate(QUESTION)).probability,
        "text": str(await engine.aquery(QUESTION)),
    }


async def wikipedia_run(file, offline, question=QUESTION, **settings):
    """Each framework's agent searches a made-up wiki, and reads an article that is rendered better now."""
    from langchain.agents import create_agent
    from llama_index.core.agent.workflow import FunctionAgent

    from langchain_backsearch import BackSearchToolkit, ModelCache
    from llama_index_backsearch import BackSearchToolSpec, CachedLLM

    wiki = Wikipedia(contact="tests@example.org", base_url=f"{WIKI_URL}/api.php")
    client = BackSearchClient(source=wiki, cache=file, offline=offline)
    model = chat_openai(MODEL_URL, cache=ModelCache(file, offline), **settings)
    llm = CachedLLM(openai_like(MODEL_URL, **settings), file, offline)
    with as_of("2021-01-01") as run:
        agent = create_agent(model, BackSearchToolkit(client=client).get_tools())
        messages = (await agent.ainvoke({"messages": question}))["messages"]
        reply = await FunctionAgent(llm=llm, tools=BackSearchToolSpec(client=client).to_tool_list()).run(
            question
        )
    return {"page": messages[-2].text, "answers": [messages[-1].text, str(reply)]}, run


RUNS = {"langchain": langchain_run, "llamaindex": llamaindex_run}


async def transcripts(framework, file, *, offline):
    """What the framework's agent said and was served, in each block."""
    seen = []
    for day, sample in BLOCKS:
        with as_of(day, sample=sample) as run:
            said = await RUNS[framework](file, offline)
        seen.append({**said, "pages": sorted({each.url for each in run.evidence if "://" in each.url})})
    return seen


def summary_run(file, offline):
    """An agent that passes `prompt` to the fetch tool, which release 0.2.0 answered with a summary."""
    from langchain.agents import create_agent

    from langchain_backsearch import BackFetchTool, ModelCache

    client = BackSearchClient(api_key="none", base_url=SEARCH_URL, cache=file, offline=offline)
    model = chat_openai(MODEL_URL, cache=ModelCache(file, offline))
    with as_of("2026-01-15"):
        state = create_agent(model, [BackFetchTool(client=client)]).invoke({"messages": QUESTION})
    return [message.text for message in state["messages"]]
