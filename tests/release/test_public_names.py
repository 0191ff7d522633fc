"""Every public name. One that the manual shows is removed only with an upgrade step in the changelog."""

import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

PUBLIC = {file.stem: file.read_text() for file in Path(__file__).with_name("public_names").glob("*.txt")}


@pytest.mark.parametrize("package", sorted(PUBLIC))
def test_all_lists_exactly_the_public_names(package):
    """Each one exists, and each class and function has a docstring."""
    module = importlib.import_module(package)
    assert sorted(module.__all__) == sorted(PUBLIC[package].split())
    for exported in (getattr(module, name) for name in module.__all__):
        if inspect.isclass(exported) or inspect.isfunction(exported):
            # Python gives a dataclass or a named tuple its signature as a `__doc__`.
            assert not (exported.__doc__ or f"{exported.__name__}(").startswith(f"{exported.__name__}(")


def test_the_core_imports_no_extra():
    """Nor aiohttp, until there is a request to send."""
    program = "import sys, backsearch.tools, backsearch._cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"aiohttp", "langchain_core", "llama_index", "numpy", "starlette", "tqdm"}
