"""LangChain's own conformance suites."""

import pytest
from langchain_tests.integration_tests import RetrieversIntegrationTests, ToolsIntegrationTests
from langchain_tests.unit_tests import ToolsUnitTests

from backsearch import BackSearchClient, sample_archive
from backsearch.tools import default_client
from langchain_backsearch import BackFetchTool, BackSearchRetriever, BackSearchTool

DAY = "2026-03-15"


class OnTheSample:
    @pytest.fixture(autouse=True)
    def _sample_in_the_environment(self, monkeypatch, clean_environment):
        monkeypatch.setenv("BACKSEARCH_ARCHIVE", str(sample_archive()))

    @property
    def tool_constructor_params(self):
        return {"as_of": DAY}

    retriever_constructor_params = tool_constructor_params


class Search(OnTheSample):
    @property
    def tool_constructor(self):
        return BackSearchTool

    @property
    def tool_invoke_params_example(self):
        return {"query": "rate decision", "k": 2}


class Fetch(OnTheSample):
    @property
    def tool_constructor(self):
        return BackFetchTool

    @property
    def tool_invoke_params_example(self):
        return {"url": BackSearchClient().search("rate decision", as_of=DAY).hits[0].url}


class FromTheEnvironment:
    @property
    def init_from_env_params(self):
        return {"BACKSEARCH_ARCHIVE": str(sample_archive())}, {}, {"client": default_client()}


class TestSearchUnit(Search, FromTheEnvironment, ToolsUnitTests):
    pass


class TestFetchUnit(Fetch, FromTheEnvironment, ToolsUnitTests):
    pass


class TestSearchIntegration(Search, ToolsIntegrationTests):
    pass


class TestFetchIntegration(Fetch, ToolsIntegrationTests):
    pass


class TestRetriever(OnTheSample, RetrieversIntegrationTests):
    @property
    def retriever_constructor(self):
        return BackSearchRetriever

    @property
    def retriever_query_example(self):
        return "rate decision"
