"""Every public name. Once released, a name may be added here but never removed."""

import importlib
import inspect
import subprocess
import sys

import pytest

PUBLIC = {
    "backsearch": """
        AuthenticationError BackSearchClient BackSearchError BackSearchWarning BalanceExhaustedError
        BudgetExceededError CacheMissError ConfigurationError CoverageWarning Cutoff CutoffError CutoffLike
        Evidence FatalError Hit InvalidRequestError LeakError MissingCutoffError NoCaptureError Page
        PageUnavailableError RecoverableError Run SearchResult ServiceUnavailableError Usage as_of
        current_as_of current_run sample_archive
    """,
    "backsearch.tools": """
        AsOf DateFilter FetchTool Passage Retriever SearchTool Tool ToolResult check_history default_client
        guard is_configured make_tools resolve_cutoff
    """,
    "backsearch.archive": "AddReport Archive ArchiveInfo",
    "backsearch.backtesting": """
        CalibrationBin Cell Comparison Flag Forecast InvalidForecastError NotScorableError Question
        QuestionView Results Score Scores Summary abacktest backtest date_range load_questions load_results
        parse_probability
    """,
    "langchain_backsearch": """
        AsOfFilterRetriever AsOfMiddleware BackFetchTool BackSearchRetriever BackSearchTool BackSearchToolkit
        as_of_cache_key
    """,
    "llama_index_backsearch": """
        AsOfFilterRetriever BackFetchTool BackSearchRetriever BackSearchTool BackSearchToolSpec
        StopOnFatalError
    """,
    "hermes_backsearch": "register",
}


@pytest.mark.parametrize("package", PUBLIC)
def test_all_lists_exactly_the_public_names(package):
    """Each one exists, and each class and function has a docstring."""
    module = importlib.import_module(package)
    assert sorted(module.__all__) == sorted(PUBLIC[package].split())
    for exported in (getattr(module, name) for name in module.__all__):
        assert exported.__doc__ or not (inspect.isclass(exported) or inspect.isfunction(exported))


def test_the_core_imports_no_extra():
    """Nor aiohttp, until there is a request to send."""
    program = "import sys, backsearch.tools, backsearch._cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"aiohttp", "langchain_core", "llama_index", "numpy", "starlette", "tqdm"}
