"""A RAG chain whose date is part of each call's config, so one batch can compare several dates.

python examples/pinned_rag.py PROVIDER:MODEL [QUESTION] [DATE ...]

It uses the source your environment names, or else the sample archive, which is fiction.
"""

import argparse

from langchain.chat_models import init_chat_model
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough

from backsearch import BackSearchClient, sample_archive
from backsearch.tools import is_configured
from langchain_backsearch import BackSearchRetriever

PROMPT = ChatPromptTemplate(
    [
        ("system", "Answer from these articles alone, and cite their URLs.\n\n{articles}"),
        ("user", "{question}"),
    ]
)


def quote(documents: list[Document]) -> str:
    return "\n\n".join(
        "{url} ({crawl_date})\n".format_map(each.metadata) + each.page_content for each in documents
    )


def answers(
    model: BaseChatModel, client: BackSearchClient, question: str, dates: list[str]
) -> dict[str, str]:
    retriever = BackSearchRetriever(client=client, full_text=True)
    chain = (
        {"articles": retriever | quote, "question": RunnablePassthrough()}
        | PROMPT
        | model
        | StrOutputParser()
    )
    replies = chain.batch([question] * len(dates), [{"configurable": {"as_of": date}} for date in dates])
    return dict(zip(dates, replies, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name that LangChain's init_chat_model takes")
    parser.add_argument("question", nargs="?", default="What was the latest rate decision?")
    parser.add_argument("dates", nargs="*", default=["2026-01-15", "2026-04-15"])
    arguments = parser.parse_args()
    if not is_configured():
        print("Using the sample archive, which is fiction.\n")
    client = BackSearchClient(archive=None if is_configured() else sample_archive())
    for date, answer in answers(
        init_chat_model(arguments.model), client, arguments.question, arguments.dates
    ).items():
        print(f"As of {date}:\n{answer}\n")
