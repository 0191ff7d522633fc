import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from backsearch import BackSearchClient, sample_archive
from backsearch._cli import main


@pytest.mark.usefixtures("tripwire")
def test_the_demo_tells_its_story_twice_over(tmp_path, monkeypatch, capsys):
    """With no key and in any folder, it shows growth, a rewrite, a backdated article, a leak and a report."""
    monkeypatch.chdir(tmp_path)

    def demo():
        assert main(["demo"]) == 0
        return capsys.readouterr().out

    shown = demo()
    assert "FICTION" in shown.splitlines()[0]
    for date, count in (("2025-12-15", 2), ("2026-01-15", 5), ("2026-02-15", 8)):
        assert f"As of {date}: {count} hits from the LangChain tool, {count} from the LlamaIndex" in shown
    assert "As of 2026-01-15: The policy rate is 4.25" in shown
    assert "As of 2026-02-15: The policy rate is 4.00" in shown
    assert "As of 2026-01-15, a search for its title does not find it" in shown
    assert "As of 2026-02-15, a search for its title finds it" in shown
    leaking, pinned = shown.split("With pin_tool")
    assert "LeakError: The tool 'prices' is not pinned" in leaking
    assert "LeakError: A request to 127.0.0.1:9" in leaking
    assert "last close is from 2026-01-14, and 2 later rows" in pinned
    assert pinned.partition("never sent")[2].partition("A backtest")[0].count("[fiction]") == 5
    assert "48 cells, 0 failed" in shown
    report = Path(shown.splitlines()[-1].removeprefix("Open the report: "))
    assert report == tmp_path / "backsearch-demo/report.html"
    assert "none postdates its cutoff" in report.read_text(encoding="utf-8")
    assert demo() == shown


@pytest.mark.usefixtures("tripwire")
def test_the_demo_spares_a_real_report(tmp_path, capsys):
    """A folder that holds someone's backtest is refused."""
    (tmp_path / "backtest.db").touch()
    assert main(["demo", "--out", str(tmp_path)]) == 1
    assert "holds a backtest" in capsys.readouterr().err


@pytest.mark.parametrize(("module", "extra"), [("langchain_core", "langchain"), ("plotly", "backtest")])
def test_the_demo_names_a_missing_extra(module, extra, tmp_path, monkeypatch, capsys):
    """It says so before it prints anything else."""
    monkeypatch.setitem(sys.modules, module, None)
    assert main(["demo", "--out", str(tmp_path)]) == 1
    shown = capsys.readouterr()
    assert (shown.out, extra in shown.err, module in shown.err) == ("", True, True)


def test_every_sample_capture_is_marked_as_fiction():
    """Wherever a title is shown, so is the label, and no link leads to a real site."""
    lines = files("backsearch._sample").joinpath("captures.jsonl").read_text(encoding="utf-8").splitlines()
    captures = [json.loads(line) for line in lines]
    assert len(captures) == 60
    for capture in captures:
        assert capture["title"].endswith("[fiction]")
        assert urlsplit(capture["url"]).hostname.endswith(".example")
        assert "2025-12" < capture["crawl_date"] < "2026-08"


def test_threads_share_one_sample():
    """Each gets the same, complete archive."""
    with ThreadPoolExecutor(8) as pool:
        (path,) = set(pool.map(lambda _: sample_archive(), range(8)))
    with BackSearchClient(archive=path) as client:
        assert len(client.search("rate decision", as_of="2026-01-15").hits) == 5


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_only_its_maker_removes_the_sample():
    """A forked child's exit leaves the file, and the parent's removes it."""
    code = """
import os, sys, backsearch
assert "numpy" not in sys.modules
path = backsearch.sample_archive()
if os.fork():
    os.wait()
    print(path.exists(), path.parent)
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    survived, folder = printed.strip().split(" ", 1)
    assert (survived, Path(folder).exists()) == ("True", False)
