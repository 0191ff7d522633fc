"""An OpenReward (ORS) environment in which a policy researches a question as of a date, then forecasts it.

pip install openreward
python examples/ors_environment.py [PORT]

It listens on 127.0.0.1 and searches the sample archive, which is fiction.
"""

import sys

import uvicorn
from openreward.environments import Environment, Server, TextBlock, ToolOutput, terminal, tool
from pydantic import BaseModel

from backsearch import BackSearchClient, sample_archive
from backsearch.backtesting import Episode, Question
from backsearch.tools import make_tools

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
SearchArguments, FetchArguments = (each.arguments_model for each in make_tools(client=client))


class Answer(BaseModel):
    reply: str


class Forecasting(Environment):
    def __init__(self, task_spec, secrets=None):
        super().__init__(task_spec)
        self.episode = Episode(QUESTIONS[task_spec["id"]], as_of=task_spec["as_of"], client=client)

    @classmethod
    def list_splits(cls):
        return ["train"]

    @classmethod
    def list_tasks(cls, split):
        # Clients are sent each task whole, so a task only names its question.
        return [{"id": id, "as_of": date} for id in QUESTIONS for date in DATES]

    def get_prompt(self):
        return [TextBlock(text=self.episode.prompt)]

    @tool(concurrent=True)
    async def backsearch(self, arguments: SearchArguments) -> ToolOutput:
        """Search the news as it stood on the current date."""
        return await self._call("backsearch", arguments)

    @tool(concurrent=True)
    async def backfetch(self, arguments: FetchArguments) -> ToolOutput:
        """Read a page that a search returned, as it stood on the current date."""
        return await self._call("backfetch", arguments)

    @terminal
    @tool
    async def submit(self, answer: Answer) -> ToolOutput:
        """Score the policy's last message."""
        return ToolOutput(blocks=[], reward=self.episode.submit(answer.reply), finished=True)

    async def _call(self, name, arguments):
        # A fatal error is left to escape: ORS then ends the session with no reward.
        result = await self.episode.acall(name, arguments.model_dump(exclude_unset=True))
        return ToolOutput(blocks=[TextBlock(text=result.content)])


# Server.run() would listen on every interface and check online for updates.
app = Server([Forecasting]).app

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8080)
