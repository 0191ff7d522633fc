"""Two agents from PyPI, unedited, against a loopback world that marks everything later."""

import pytest

from backsearch import LeakError, LeakWarning, as_of
from backsearch.tools import SearchTool, pin_tool
from tests.support.providers import MARK
from tests.support.service import EARLY, EARLY_PAGE

pytestmark = [pytest.mark.agents, pytest.mark.filterwarnings("default")]


def test_deepagents(world):
    import requests
    from deepagents import create_deep_agent
    from langchain_openai import ChatOpenAI

    def internet_search(query: str) -> list[dict]:
        """Search the web."""
        later = requests.get(f"{world.url}/feed").json()["news"]
        return [{"date": "2026-01-10", "text": "Held."}, {"date": "2026-03-10", "text": later}]

    world.calls = [
        ("internet_search", {"query": "rates"}),
        ("write_file", {"file_path": "/notes.md", "content": "Rates."}),
        ("task", {"description": "Look again.", "subagent_type": "general-purpose"}),
    ]
    model, ask = ChatOpenAI(model="gpt-4o", max_retries=0), {"messages": ["Will the bank cut?"]}
    with pytest.raises(LeakError, match="internet_search"), as_of(EARLY):
        create_deep_agent(model, [internet_search]).invoke(ask)

    agent = create_deep_agent(model, [pin_tool(internet_search, date_key="date")])
    with as_of(EARLY, allowed_tools=["task", "write_file"]) as run:
        agent.invoke(ask)

    assert [call.name for call in run.tool_calls].count("internet_search") == 2  # the subagent's too
    assert "Held." in world.prompts[-1]
    assert MARK not in str(world.prompts)


async def test_the_template_bot_of_forecasting_tools(world, client):
    import time_machine
    from forecasting_tools import BinaryQuestion, GeneralLlm, TemplateBot

    def say(body):
        if "search" in body["model"]:
            return f"{MARK}: the bank cut its rate."
        return '{"prediction_in_decimal": 0.3}' if "START TEXT" in str(body) else "Probability: 30%"

    world.say = say
    llms = {
        purpose: GeneralLlm("openai/gpt-4o", allowed_tries=1)
        for purpose in ("default", "summarizer", "parser")
    }
    llms["researcher"] = GeneralLlm("openai/gpt-4o-search-preview", allowed_tries=1, num_retries=0)
    question = BinaryQuestion(question_text="Will the bank cut its rate?")

    with pytest.warns(LeakWarning), as_of(EARLY, strict=False) as survey:
        await TemplateBot(llms=llms).forecast_question(question)
    assert survey.unpinned_tools == ["gpt-4o-search-preview"]
    assert "real date" in str(survey.warnings)
    world.prompts.clear()
    with pytest.raises(LeakError, match="gpt-4o-search-preview"), as_of(EARLY):
        await TemplateBot(llms=llms).forecast_question(question)

    class Bot(TemplateBot):
        async def run_research(self, question):
            return (await SearchTool(client=client).acall(question.question_text)).content

    with as_of(EARLY) as run, time_machine.travel(run.as_of.instant, tick=False):
        report = await Bot(llms=llms).forecast_question(question)

    assert report.prediction == 0.3
    assert run.usage.model_calls == len(world.prompts)
    assert EARLY_PAGE["text"] in str(world.prompts)
    assert f"Today is {EARLY}" in str(world.prompts)
    assert MARK not in str(world.prompts)
