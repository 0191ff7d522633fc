"""An Inspect AI task in which a model researches a question as of a date, then forecasts it.

pip install inspect-ai
inspect eval examples/inspect_task.py --model PROVIDER/MODEL

It searches the sample archive, which is fiction.
"""

from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, mean, scorer, stderr
from inspect_ai.solver import solver
from inspect_ai.tool import ToolDef, ToolParams

from backsearch import BackSearchClient, sample_archive
from backsearch.backtesting import Episode, Question

QUESTIONS = {
    "rates": Question(
        "rates", "Will the Bank of Ardenia cut in June?", outcome=True, resolved_on="2026-06-18"
    ),
    "launch": Question(
        "launch", "Will Petrel-2 launch before July?", outcome=False, resolved_on="2026-06-30"
    ),
}
DATES = ["2026-01-15", "2026-04-15"]

client = BackSearchClient(archive=sample_archive())
# The solver leaves each sample's episode here for the scorer.
episodes: dict[str, Episode] = {}


def as_inspect_tool(episode, tool):
    async def execute(**kwargs: Any) -> str:
        # A fatal error is left to escape: Inspect then fails the sample and gives it no score.
        return (await episode.acall(tool.name, kwargs)).content

    parameters = ToolParams.model_validate(tool.parameters)
    # Our tools page their own output, and Inspect's limit would cut their JSON short.
    return ToolDef(execute, tool.name, tool.description, parameters, max_output=0).as_tool()


@solver
def research():
    async def solve(state, generate):
        episode = Episode(QUESTIONS[state.metadata["id"]], as_of=state.metadata["as_of"], client=client)
        episodes[state.uuid] = episode
        state.user_prompt.text = episode.prompt
        state.tools = [as_inspect_tool(episode, tool) for tool in episode.tools]
        return await generate(state)

    return solve


@scorer(metrics=[mean(), stderr(cluster="id")])
def reward():
    async def score(state, target):
        episode = episodes.pop(state.uuid)
        return Score(value=episode.submit(state.output.completion), explanation=episode.invalid_answer)

    return score


@task
def forecasting():
    samples = [
        Sample(question.text, id=f"{id} at {date}", metadata={"id": id, "as_of": date})
        for id, question in QUESTIONS.items()
        for date in DATES
    ]
    return Task(samples, solver=research(), scorer=reward(), message_limit=50)
