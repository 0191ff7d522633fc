import copy
import json
import pickle

import pytest
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.span_handlers import SimpleSpanHandler
from llama_index.core.tools import ToolMetadata

from backsearch import ConfigurationError, CutoffError
from llama_index_backsearch import BackFetchTool, BackSearchRetriever, BackSearchTool, BackSearchToolSpec
from tests.support.model_server import assert_portable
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
        (search, ["query", "k", "allowed_domains", "blocked_domains"]),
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
        kind()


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
