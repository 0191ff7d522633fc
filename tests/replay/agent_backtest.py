"""A backtest of an agent on each framework, which knows nothing of replay.

    python -m tests.replay.agent_backtest FRAMEWORKS MODEL_URL QUESTIONS FOLDER

It replays `FOLDER/evidence.db` offline, and prints the results of each framework as JSON.
"""

import json
import os
import random
import sys
from dataclasses import asdict
from pathlib import Path

from backsearch import BackSearchClient
from backsearch.backtesting import Forecast, Question, backtest, parse_probability
from backsearch.tools import make_tools, pin_tool
from tests.replay.models import MODEL, chat_openai, openai_like

DATES, SAMPLES = ["2026-01-15", "2026-02-15", "2026-03-15"], 2


def prices(symbol: str) -> list[dict]:
    """Daily closing prices."""
    days = ["2026-01-05", "2026-02-09", "2026-03-04", "2026-04-07"]
    return [{"date": day, "close": random.random()} for day in days]


def forecast_in(reply):
    return Forecast(parse_probability(reply), reply)


def langchain_agent(url, key, cache=None):
    """`cache` is for comparing with the wrappers, which needed it in three places."""
    from langchain.agents import create_agent
    from langchain_core.tools import tool

    from langchain_backsearch import BackSearchTool, ModelCache, pin_tool

    tools = [
        BackSearchTool(client=BackSearchClient(cache=cache)),
        pin_tool(tool(prices), date_key="date", cache=cache),
    ]
    agent = create_agent(chat_openai(url, api_key=key, cache=cache and ModelCache(cache)), tools)

    async def forecast(question):
        return forecast_in((await agent.ainvoke({"messages": question.text}))["messages"][-1].text)

    return forecast


def llamaindex_agent(url, key, cache=None):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.tools import FunctionTool

    from llama_index_backsearch import BackSearchTool, CachedLLM, pin_tool

    pinned = pin_tool(FunctionTool.from_defaults(prices), date_key="date", cache=cache)
    tools = [BackSearchTool(client=BackSearchClient(cache=cache)), pinned]
    llm = openai_like(url, api_key=key)
    agent = FunctionAgent(llm=CachedLLM(llm, cache) if cache else llm, tools=tools)

    async def forecast(question):
        return forecast_in(str(await agent.run(question.text)))

    return forecast


def llamaindex_rag(url, key):
    from llama_index.core import VectorStoreIndex
    from llama_index.core.query_engine import RetrieverQueryEngine
    from llama_index.core.schema import TextNode
    from llama_index.embeddings.openai import OpenAIEmbedding

    from llama_index_backsearch import AsOfFilterRetriever

    embedder = OpenAIEmbedding(model="text-embedding-3-small", api_base=url, api_key=key, max_retries=0)
    llm = openai_like(url, api_key=key)
    notes = {f"Note {n} on rates.": f"2026-0{1 + n % 4}-0{1 + n}" for n in range(8)}

    def forecast(question):
        nodes = [TextNode(id_=text, text=text, metadata={"date": day}) for text, day in notes.items()]
        found = VectorStoreIndex(nodes, embed_model=embedder).as_retriever(similarity_top_k=8)
        retriever = AsOfFilterRetriever(retriever=found, date_key="date")
        return forecast_in(str(RetrieverQueryEngine.from_args(retriever, llm=llm).query(question.text)))

    return forecast


def pydantic_ai_agent(url, key):
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    search = make_tools(client=BackSearchClient())[0]

    async def call(**arguments):
        return (await search.acall(arguments)).content

    tools = [Tool.from_schema(call, search.name, search.description, search.parameters)]
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key=key))
    agent = Agent(model, tools=[*tools, pin_tool(prices, date_key="date")])

    async def forecast(question):
        return forecast_in((await agent.run(question.text)).output)

    return forecast


def litellm_bot(url, key):
    """It searches, has the news summed up in a stream, and then takes the median of three forecasts."""
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or it downloads its price list
    import litellm

    client, options = BackSearchClient(), {"model": f"openai/{MODEL}", "api_base": url, "api_key": key}

    def user(text):
        return [{"role": "user", "content": text}]

    async def forecast(question):
        news = " ".join(hit.snippet for hit in (await client.asearch(question.text)).hits)
        stream = await litellm.acompletion(
            messages=user(f"Sum up: {news}"), stream=True, stream_options={"include_usage": True}, **options
        )
        summary = "".join([each.choices[0].delta.content or "" async for each in stream if each.choices])
        prompt = user(f"{summary} {question.text}")
        replies = [await litellm.acompletion(messages=prompt, **options) for _ in range(2)]
        replies.append(litellm.completion(messages=prompt, **options))
        texts = [each.choices[0].message.content for each in replies]
        assert len(set(texts)) == 3
        return Forecast(sorted(map(parse_probability, texts))[1], " ".join(texts))

    return forecast


FORECASTERS = {
    each.__name__: each
    for each in (langchain_agent, llamaindex_agent, llamaindex_rag, pydantic_ai_agent, litellm_bot)
}


def run(forecaster, count, out, **options):
    questions = [
        Question(n, f"Will event {n} happen?", outcome=n % 3 == 0, resolved_on="2030-01-01")
        for n in range(count)
    ]
    return backtest(forecaster, questions, DATES, out=out, samples=SAMPLES, progress=False, **options)


def comparable(cell):
    """All of a cell but its time and usage. Parallel tool calls finish in any order, so those are sorted."""
    fields = {name: value for name, value in asdict(cell).items() if name not in ("seconds", "usage")}
    for name in ("evidence", "tool_calls"):
        fields[name] = sorted(map(repr, getattr(cell, name)))
    return json.loads(json.dumps(fields, default=str))


def run_each(names, url, count, folder, key, **options):
    outcomes = {}
    for name in names:
        results = run(
            FORECASTERS[name](url, key), count, folder / name, cache=folder / "evidence.db", **options
        )
        cells, usage = list(map(comparable, results.cells)), results.usage.model_dump(mode="json")
        outcomes[name] = {"cells": cells, "usage": usage, "brier": results.score().brier}
    return outcomes


if __name__ == "__main__":
    names, url, count, folder = sys.argv[1:]
    print(json.dumps(run_each(names.split(","), url, int(count), Path(folder), "none", offline=True)))
