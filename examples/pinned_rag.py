"""RAG over a git repository of changing documents, in both frameworks: each date gets the text then in force.

python examples/pinned_rag.py [REPOSITORY QUESTION DATE ...]

It needs OPENAI_API_KEY, and the packages langchain-openai, langchain-text-splitters, llama-index-llms-openai
and llama-index-embeddings-openai. With no arguments it uses a small handbook, which is fiction.
"""

import argparse
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain_core.documents import Document
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langchain_text_splitters import MarkdownTextSplitter
from llama_index.core import Document as LlamaDocument
from llama_index.core import VectorStoreIndex
from llama_index.core.chat_engine import ContextChatEngine
from llama_index.embeddings.openai import OpenAIEmbedding
from llama_index.llms.openai import OpenAI

import langchain_backsearch
import llama_index_backsearch
from backsearch import as_of
from backsearch.archive import Archive

MODEL, EMBEDDING_MODEL = "gpt-4o-mini", "text-embedding-3-small"


def langchain_answers(archive: Archive, question: str, dates: list[str]) -> Iterator[str]:
    documents = [Document(each.pop("text"), metadata=each) for each in archive.captures()]
    embeddings = OpenAIEmbeddings(model=EMBEDDING_MODEL, check_embedding_ctx_length=False)
    store = InMemoryVectorStore.from_documents(MarkdownTextSplitter().split_documents(documents), embeddings)
    retriever = langchain_backsearch.AsOfFilterRetriever(retriever=store, versions=archive, k=4)
    prompt = ChatPromptTemplate([("system", "Answer from these alone:\n{context}"), ("user", "{question}")])
    chain = {"context": retriever, "question": RunnablePassthrough()} | prompt | ChatOpenAI(model=MODEL)
    for date in dates:
        with as_of(date):
            reply = chain.invoke(question)
        yield reply.text


def llamaindex_answers(archive: Archive, question: str, dates: list[str]) -> Iterator[str]:
    documents = [LlamaDocument(text=each.pop("text"), metadata=each) for each in archive.captures()]
    index = VectorStoreIndex.from_documents(documents, embed_model=OpenAIEmbedding(model=EMBEDDING_MODEL))
    retriever = llama_index_backsearch.AsOfFilterRetriever(retriever=index, versions=archive, k=4)
    for date in dates:
        engine = ContextChatEngine.from_defaults(retriever, llm=OpenAI(MODEL))  # a new chat for each date
        with as_of(date):
            reply = engine.chat(question)
        yield reply.response


def sample_handbook(folder: Path) -> Path:
    """A repository in which the hotel limit changes twice, and the policy on minibars is deleted."""
    commits = [
        ("2021-03-01", "hotels.md", "# Hotels\n\nThe hotel limit is $100 a night."),
        ("2021-04-01", "minibar.md", "# Minibars\n\nYou may claim $20 a night for the hotel minibar."),
        ("2022-01-10", "hotels.md", "# Lodging\n\nWe repay lodging up to $150 for each day away."),
        ("2022-11-02", "minibar.md", None),
        ("2023-06-01", "hotels.md", "# Hotels\n\nThe hotel limit is $180 a night."),
    ]
    git = ["git", "-C", str(folder), "-c", "user.name=Handbook", "-c", "user.email=handbook@example.com"]
    folder.mkdir()
    subprocess.run([*git, "init", "--quiet"], check=True)
    for date, name, text in commits:
        if text is None:
            (folder / name).unlink()
        else:
            (folder / name).write_text(text)
        subprocess.run([*git, "add", "--all"], check=True)
        dated = os.environ | {"GIT_COMMITTER_DATE": f"{date}T12:00:00Z"}
        subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "-m", name], env=dated, check=True)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", nargs="?")
    parser.add_argument("question", nargs="?", default="How much may I claim for a night in a hotel?")
    parser.add_argument("dates", nargs="*", default=["2021-09-01", "2022-09-01", "2024-01-01"])
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch, Archive(Path(scratch, "handbook.db")) as archive:
        if arguments.repository is None:
            print("Using a sample handbook, which is fiction.\n")
        archive.import_file(arguments.repository or sample_handbook(Path(scratch, "handbook")), git=True)
        for framework, answers in {"LangChain": langchain_answers, "LlamaIndex": llamaindex_answers}.items():
            replies = answers(archive, arguments.question, arguments.dates)
            for date, reply in zip(arguments.dates, replies, strict=True):
                print(f"{framework}, as of {date}:\n{reply}\n")
