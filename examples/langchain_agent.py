"""A LangChain agent that researches a question as of a date.

python examples/langchain_agent.py PROVIDER:MODEL [QUESTION] [DATE]

It uses the source your environment names, or else the sample archive, which is fiction.
"""

import argparse

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel

from backsearch import BackSearchClient, as_of, sample_archive
from backsearch.tools import is_configured
from langchain_backsearch import AsOfMiddleware, BackSearchToolkit


def research(model: BaseChatModel | str, client: BackSearchClient, question: str, date: str) -> str:
    agent = create_agent(
        model,
        BackSearchToolkit(client=client, half_life_days=30).get_tools(),
        system_prompt="Search before you answer, and cite the URLs you relied on.",
        # The middleware tells the model the date.
        middleware=[AsOfMiddleware()],
    )
    with as_of(date, max_cost="0.25") as run:
        answer = agent.invoke({"messages": [question]})["messages"][-1].text
    return f"{answer}\n\n{len(run.evidence)} documents served, for ${run.usage.cost}."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name that LangChain's init_chat_model takes")
    parser.add_argument("question", nargs="?", default="What will the next rate decision be?")
    parser.add_argument("date", nargs="?", default="2026-01-15")
    arguments = parser.parse_args()
    if not is_configured():
        print("Using the sample archive, which is fiction.\n")
    client = BackSearchClient(archive=None if is_configured() else sample_archive())
    print(research(arguments.model, client, arguments.question, arguments.date))
