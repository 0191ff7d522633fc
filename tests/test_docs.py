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
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", ROOT / "benchmarks/README.md"]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# What the pages call the reader's own model.
MODELS = {"model": ScriptedChatModel, "llm": ScriptedLLM}


def path_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
def openai_on_loopback(monkeypatch):
    with SamplingModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_BASE", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield


@pytest.mark.usefixtures("openai_on_loopback", "tripwire")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if PYTHON_BLOCK.search(page.read_text())], ids=path_of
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


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=path_of)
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
    assert [page for page in map(path_of, PAGES[1:]) if f"({page})" not in PAGES[0].read_text()] == []


def test_the_reference_has_every_public_name():
    reference = " ".join(page.read_text() for page in (ROOT / "docs/reference").glob("*.md"))
    lists = (ROOT / "tests/release/public_names").glob("*.txt")
    public = {name for file in lists for name in file.read_text().split()}
    assert public - set(re.findall(r"\w+", reference)) == set()
