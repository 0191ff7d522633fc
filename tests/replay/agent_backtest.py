"""A backtest of a two-tool agent in either framework, with everything kept in `BACKSEARCH_CACHE`.

    python -m tests.replay.agent_backtest FRAMEWORK MODEL_URL QUESTIONS OUT

It prints the results as JSON. The keys, the search service and the mode come from the environment.
"""

import json
import os
import random
import sys
from dataclasses import asdict

from backsearch import BackSearchClient
from backsearch.backtesting import Forecast, Question, backtest, parse_probability
from tests.replay.models import chat_openai, openai_like

DATES, SAMPLES = ["2026-01-15", "2026-02-15", "2026-03-15"], 3


def prices(symbol: str) -> list[dict]:
    """Daily closing prices."""
    return [{"date": f"2026-0{month}-05", "close": random.random()} for month in (1, 2, 3, 4)]


def langchain_forecaster(url, key):
    from langchain.agents import create_agent
    from langchain_core.tools import tool

    from langchain_backsearch import BackSearchTool, ModelCache, pin_tool

    tools = [BackSearchTool(client=BackSearchClient()), pin_tool(tool(prices), date_key="date", cache=True)]
    agent = create_agent(chat_openai(url, api_key=key, cache=ModelCache()), tools)

    async def forecast(question):
        reply = (await agent.ainvoke({"messages": question.text}))["messages"][-1].text
        return Forecast(parse_probability(reply), reply)

    return forecast


def llamaindex_forecaster(url, key):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.tools import FunctionTool

    from llama_index_backsearch import BackSearchTool, CachedLLM, pin_tool

    pinned = pin_tool(FunctionTool.from_defaults(prices), date_key="date", cache=True)
    tools = [BackSearchTool(client=BackSearchClient()), pinned]
    agent = FunctionAgent(llm=CachedLLM(openai_like(url, api_key=key)), tools=tools)

    async def forecast(question):
        reply = str(await agent.run(question.text))
        return Forecast(parse_probability(reply), reply)

    return forecast


FORECASTERS = {"langchain": langchain_forecaster, "llamaindex": llamaindex_forecaster}


def run(forecaster, count, out):
    questions = [Question(n, f"Will event {n} happen?", outcome=n % 3 == 0) for n in range(count)]
    return backtest(forecaster, questions, DATES, out=out, samples=SAMPLES, progress=False)


def comparable(cell):
    """All of a cell but its time and usage. Parallel tool calls finish in any order, so those are sorted."""
    fields = {name: value for name, value in asdict(cell).items() if name not in ("seconds", "usage")}
    for name in ("evidence", "tool_calls"):
        fields[name] = sorted(map(repr, getattr(cell, name)))
    return json.loads(json.dumps(fields, default=str))


def run_to_json(framework, url, count, out):
    results = run(FORECASTERS[framework](url, os.environ["OPENAI_API_KEY"]), int(count), out)
    cells, usage = list(map(comparable, results.cells)), results.usage.model_dump(mode="json")
    return json.dumps({"cells": cells, "usage": usage, "brier": results.score().brier})


if __name__ == "__main__":
    print(run_to_json(*sys.argv[1:]))
