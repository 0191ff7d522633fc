import copy
import json
import pickle

import httpx
import pytest
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.span_handlers import SimpleSpanHandler
from llama_index.core.tools import ToolMetadata
from llama_index.llms.openai import OpenAI

from backsearch import ConfigurationError, CutoffError
from llama_index_backsearch import BackFetchTool, BackSearchRetriever, BackSearchTool, BackSearchToolSpec
from tests.support.model_server import ModelServer, assert_portable
from tests.support.service import EARLY, EARLY_PAGE, KEY, LATE, dates_in

PARTS = [BackSearchTool, BackFetchTool, BackSearchRetriever]


async def test_an_output_has_json_for_the_model_and_raw_output_for_the_program(client):
    """Every way LlamaIndex passes arguments works, and a recoverable error is marked."""
    search, fetch = BackSearchToolSpec(client=client, as_of=EARLY, max_chars=8).to_tool_list()
    outputs = [
        search("rate"),
        search.call(input="rate"),
        search({"query": "rate"}),
        await search.acall("rate", "5"),
    ]
    assert {output.content for output in outputs} == {search.fn(query="rate", ctx="stray")}
    assert (outputs[0].raw_output["hits"][0]["score"], outputs[0].tool_name) == (1, "backsearch")
    page, missing = fetch(url=EARLY_PAGE["url"]), fetch("https://a.example/none")
    assert (json.loads(page.content)["text"], page.raw_output["text"]) == ("The bank", EARLY_PAGE["text"])
    assert (page.is_error, missing.is_error, list(json.loads(missing.content))) == (False, True, ["error"])


def test_a_model_cannot_override_the_developers_options(client):
    """LlamaIndex passes on whatever the model sends."""
    tool = BackSearchTool(client=client, as_of=EARLY, blocked_domains=["news.example"])
    output = tool(query="rate", as_of=LATE, blocked_domains=[], client=None, expose_as_of=True)
    assert json.loads(output.content) == {"as_of": EARLY, "hits": []}


@pytest.mark.parametrize("options", [{}, {"expose_as_of": True}, {"allow_summaries": False}])
def test_schemas_suit_every_provider(client, options):
    """The agent's context is no part of them."""
    search, fetch = BackSearchToolSpec(client=client, **options).to_tool_list()
    dated = ["as_of"] if "expose_as_of" in options else []
    prompt = [] if "allow_summaries" in options else ["prompt"]
    for tool, names in (
        (search, ["query", "k", "allowed_domains", "blocked_domains", "max_age_days"]),
        (fetch, ["url", *prompt, "offset"]),
    ):
        assert_portable(tool.metadata.to_openai_tool())
        assert list(tool.metadata.get_parameters_dict()["properties"]) == names + dated


@pytest.mark.parametrize("kind", [*PARTS, BackSearchToolSpec])
def test_mistakes_are_refused_when_built(client, kind):
    """A misspelt cutoff is not dropped."""
    with pytest.raises(TypeError, match="asof"):
        kind(client=client, asof=EARLY)
    with pytest.raises(CutoffError):
        kind(client=client, as_of="01/05/2026")
    with pytest.raises(ConfigurationError):
        kind(client=client, allowed_domains=[])


def test_similarity_top_k_is_k(client):
    """Giving both with different values is an error."""
    assert len(BackSearchTool(client=client, as_of=LATE, similarity_top_k=1)("rate").raw_output["hits"]) == 1
    retriever = BackSearchRetriever(client=client, as_of=LATE, similarity_top_k=1)
    assert len(retriever.retrieve("rate")) == 1
    retriever.similarity_top_k = 2
    assert len(retriever.retrieve("rate")) == 2
    with pytest.raises(ConfigurationError, match="same option"):
        BackSearchRetriever(client=client, k=1, similarity_top_k=2)


def test_the_tool_spec(client):
    """It can be optional, and takes LlamaIndex's ways to choose and rename tools."""
    assert BackSearchToolSpec(optional=True).to_tool_list() == []
    renamed = {"backfetch": ToolMetadata("Read.", "read")}
    (tool,) = BackSearchToolSpec(client=client).to_tool_list(["backfetch"], renamed)
    assert (type(tool), tool.metadata.name, tool.metadata.description) == (BackFetchTool, "read", "Read.")


class Clock:
    day = EARLY

    def now(self):
        return self.day


@pytest.mark.parametrize("kind", PARTS)
async def test_copies_pickles_and_traces(service, monkeypatch, kind):
    """Copies share client and clock; nothing written down holds the environment's key."""

    def use(part):
        return repr(getattr(part, "retrieve", part)(EARLY_PAGE["url"]))

    monkeypatch.setenv("OPENREWARD_API_KEY", KEY)
    monkeypatch.setenv("OPENREWARD_SEARCH_URL", service.url)
    monkeypatch.setattr(get_dispatcher(), "span_handlers", [spans := SimpleSpanHandler()])
    clock = Clock()
    part = kind(as_of=clock.now)
    use(part)
    await (part.aretrieve if kind is BackSearchRetriever else part.acall)(EARLY_PAGE["url"])
    traced = {span.id_.partition("-")[0] for span in spans.completed_spans}
    assert traced >= {
        f"{kind.__name__}.{name}"
        for name in (("retrieve", "aretrieve") if kind is BackSearchRetriever else ("call", "acall"))
    }
    twin, pickled = copy.deepcopy(part), pickle.dumps(part)
    clock.day = LATE
    assert (twin.client, LATE in use(twin)) == (part.client, True)
    assert dates_in(use(pickle.loads(pickled))) == {EARLY}
    assert KEY not in repr([vars(part), pickled, spans.completed_spans])


def test_the_specs_functions_exist_and_a_subclass_can_add_or_replace_one(client):
    class Mine(BackSearchToolSpec):
        spec_functions = [*BackSearchToolSpec.spec_functions, ("titles", "atitles")]  # noqa: RUF012

        def backfetch(self, url: str) -> str:
            """Read a page, loudly."""
            return super().backfetch(url).upper()

        def titles(self, query: str) -> list[str]:
            """List headlines."""
            return [hit["title"] for hit in json.loads(self.backsearch(query, k=1))["hits"]]

        async def atitles(self, query: str) -> list[str]:
            return self.titles(query)

    spec = Mine(client=client, as_of=LATE, max_age_days=90)
    search, fetch, titles = spec.to_tool_list()
    assert (type(search), search("rate").content) == (BackSearchTool, spec.backsearch("rate"))
    assert "THE BANK HELD" in fetch(url=EARLY_PAGE["url"]).content
    assert (titles.metadata.name, titles(query="rate").raw_output) == ("titles", ["Cut"])
    with pytest.raises(ConfigurationError, match="'serach'"):
        spec.to_tool_list(["serach"])
    with pytest.raises(ConfigurationError, match="no source"):
        BackSearchToolSpec(optional=True).backsearch("rate")


def test_openais_strict_mode_gets_a_schema_that_it_accepts(client):
    """A model that must send every argument, and leaves the unwanted ones empty, gets the usual answer."""
    tools = BackSearchToolSpec(client=client, as_of=LATE, expose_as_of=True).to_tool_list()
    with ModelServer([]) as server, httpx.Client(trust_env=False) as http:
        llm = OpenAI(model="gpt-4o", strict=True, api_base=server.url, api_key="unused", http_client=http)
        llm.chat_with_tools(tools, "Well?")
    for tool, sent in zip(tools, server.requests[0].body["tools"], strict=True):
        assert_portable(sent)
        parameters = sent["function"]["parameters"]
        assert (sent["function"]["strict"], parameters["additionalProperties"]) == (True, False)
        assert parameters["required"] == list(parameters["properties"])
        assert len(tool.metadata.get_parameters_dict()["required"]) == 1  # what other providers are sent
    empty = {"k": 0, "allowed_domains": [], "blocked_domains": [], "max_age_days": 0, "as_of": ""}
    assert tools[0](query="rate", **empty).content == tools[0](query="rate").content


def test_a_tool_spec_renames_its_tools(client):
    named = BackSearchToolSpec(client=client, as_of=EARLY, search_name="news", fetch_name="read")
    mapping = {"backsearch": ToolMetadata("Search.", "news"), "backfetch": ToolMetadata("Read.", "read")}
    mapped = BackSearchToolSpec(client=client, as_of=EARLY).to_tool_list(func_to_metadata_mapping=mapping)
    for search, fetch in (named.to_tool_list(), mapped):
        assert (search.metadata.name, fetch.metadata.name) == ("news", "read")
        assert "call read with" in search(url="https://a.example/").content
    assert json.loads(named.backsearch("rate"))["hits"]
