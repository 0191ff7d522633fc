"""A LlamaIndex query engine that answers as of a date, with its sources.

python examples/llamaindex_query_engine.py llama_index.llms.openai:OpenAI MODEL [QUESTION] [DATE]

It uses the source your environment names, or else the sample archive, which is fiction.
"""

import argparse
import pkgutil

from llama_index.core.llms import LLM
from llama_index.core.query_engine import RetrieverQueryEngine

from backsearch import BackSearchClient, as_of, sample_archive
from backsearch.tools import is_configured
from llama_index_backsearch import BackSearchRetriever


def ask(llm: LLM, client: BackSearchClient, question: str, date: str) -> str:
    engine = RetrieverQueryEngine.from_args(BackSearchRetriever(client=client, full_text=True), llm=llm)
    with as_of(date):
        response = engine.query(question)
    sources = ("- {url} ({crawl_date})".format_map(source.metadata) for source in response.source_nodes)
    return "\n".join([str(response), "", "Sources:", *sources])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llm_class", help="a LlamaIndex LLM class, as module:Class")
    parser.add_argument("model", help="the model name to give that class")
    parser.add_argument("question", nargs="?", default="What will the next rate decision be?")
    parser.add_argument("date", nargs="?", default="2026-01-15")
    arguments = parser.parse_args()
    if not is_configured():
        print("Using the sample archive, which is fiction.\n")
    client = BackSearchClient(archive=None if is_configured() else sample_archive())
    llm = pkgutil.resolve_name(arguments.llm_class)(model=arguments.model)
    print(ask(llm, client, arguments.question, arguments.date))
