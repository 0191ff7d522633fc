"""From a git repository to answers: an archive as `versions`, and the example on OpenAI's real clients."""

import gc
import pickle
import re
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from warnings import catch_warnings

import pytest

from backsearch import as_of
from backsearch.archive import Archive
from tests.rag.stores import FRAMEWORKS, embed
from tests.support.service import FakeService, Fault

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "pinned_rag.py")


class EchoingModels(FakeService):
    """Embeds by words, and replies with the prices that the prompt holds."""

    def answer(self, path, body):
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        if path.endswith("/embeddings"):
            texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
            reply = {"data": [{"index": n, "embedding": embed(text)} for n, text in enumerate(texts)]}
        else:
            prices = " ".join(sorted(re.findall(r"\$\d+", str(body["messages"]))))
            message = {"role": "assistant", "content": prices}
            reply = {"id": "chat", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
        return Fault(200, {**reply, "model": body["model"], "usage": usage}, {"connection": "close"})


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [EXAMPLE, *map(str, arguments)])
        # LlamaIndex never closes a chat memory's database, nor the event loop that it gives the thread.
        with catch_warnings(action="ignore", category=ResourceWarning):
            with ThreadPoolExecutor(1) as thread:
                thread.submit(runpy.run_path, EXAMPLE, run_name="__main__").result().clear()
            gc.collect()
        return capsys.readouterr().out

    with EchoingModels() as server:
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("OPENAI_API_BASE", server.url)
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield run


@pytest.fixture
def handbook(tmp_path):
    return runpy.run_path(EXAMPLE)["sample_handbook"](tmp_path / "handbook")


def test_the_example_answers_with_the_text_in_force(run_example):
    output = run_example()
    assert "fiction" in output
    for framework in ("LangChain", "LlamaIndex"):
        assert re.findall(framework + r", as of (.*):\n(.*)", output) == [
            ("2021-09-01", "$100 $20"),
            ("2022-09-01", "$150 $20"),
            ("2024-01-01", "$180"),
        ]


def test_the_example_takes_a_repository_and_dates_in_any_order(run_example, handbook):
    """A document that did not change is served at both dates, and is not taken for later history."""
    output = run_example(handbook, "What is the limit?", "2022-09-01", "2021-09-01")
    assert re.findall(r":\n(.*)", output) == ["$150 $20", "$100 $20"] * 2


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_retriever_follows_the_archive(framework, handbook, tmp_path):
    with Archive(tmp_path / "handbook.db") as archive:
        archive.import_file(handbook, git=True)
        store = framework("own", [(each.pop("text"), each) for each in archive.captures()])
        retriever = store.filter(retriever=store.store, versions=archive, k=9)

        def prices(day):
            with as_of(day):
                return sorted(re.findall(r"\$\d+", " ".join(store.ask(retriever, "hotel"))))

        assert prices("2022-01-10T11:59:59Z") == ["$100", "$20"]
        assert prices("2022-01-10T12:00:00Z") == prices("2022-09-01") == ["$150", "$20"]
        archive.withdraw("hotels.md", on="2022-05-02")
        assert [prices(day) for day in ("2022-05-01", "2022-05-02", "2024-01-01")] == [
            ["$150", "$20"],
            ["$20"],
            ["$180"],
        ]


def test_a_retriever_goes_to_another_process_with_its_archive(handbook, tmp_path):
    with Archive(tmp_path / "handbook.db") as archive:
        archive.import_file(handbook, git=True)
        store = FRAMEWORKS[0]("own", [(each.pop("text"), each) for each in archive.captures()])
        retriever = store.filter(retriever=store.store, versions=archive, as_of="2024-01-01")
        copied = pickle.loads(pickle.dumps(retriever))
        with copied.versions:
            assert copied.invoke("hotel") == retriever.invoke("hotel") != []
