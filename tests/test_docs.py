"""The README and the manual: their Python runs as written, and their links lead somewhere."""

import ast
import asyncio
import re
import sys
import types
from pathlib import Path

import pytest

from tests.support.langchain_model import ScriptedChatModel
from tests.support.llamaindex_model import ScriptedLLM
from tests.support.model_server import SamplingModelServer

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# What the pages call the reader's own model.
MODELS = {"model": ScriptedChatModel, "llm": ScriptedLLM}


@pytest.fixture
def openai_on_loopback(monkeypatch):
    with SamplingModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_BASE", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield


@pytest.mark.usefixtures("openai_on_loopback")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if PYTHON_BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_code_runs(page, tmp_path, monkeypatch, service):
    """Blocks run in order, in an empty folder with no key; a client given a key reaches the stand-in."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENREWARD_SEARCH_URL", service.url)
    module = types.ModuleType("docs_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    vars(module).update({name: make() for name, make in MODELS.items()})
    for number, block in enumerate(PYTHON_BLOCK.findall(page.read_text()), start=1):
        code = compile(block, f"{page.name}, block {number}", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if awaitable := eval(code, vars(module)):
            asyncio.run(awaitable)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    """Each relative link names a file, and each anchor a heading in it."""
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", PYTHON_BLOCK.sub("", page.read_text())
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    """No page of the manual is out of reach."""
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
