"""Each adapter's tools and retrievers have an example in their docstring, and it runs."""

import inspect
import textwrap

import pytest

import langchain_backsearch
import llama_index_backsearch

CLASSES = [
    getattr(package, name)
    for package in (langchain_backsearch, llama_index_backsearch)
    for name in package.__all__
    if name.startswith("Back") or name.endswith("Retriever")
]


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: f"{kind.__module__.split('_')[0]}-{kind.__name__}")
def test_the_example_runs(kind, capsys):
    example = inspect.getdoc(kind).split("```python")[1].split("```")[0]
    exec(textwrap.dedent(example), {})
    printed = capsys.readouterr().out
    assert len(printed) > 20
    assert '"error"' not in printed
    assert "Cut." not in printed
