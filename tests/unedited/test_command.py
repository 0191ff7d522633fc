import json
import os
import re
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

from backsearch import ConfigurationError, LeakWarning, as_of
from backsearch._block.calls import report_tool_call
from backsearch._cli.run_file import draft_from, read_run_file
from tests.support.providers import World

AT = ("--as-of", "2026-01-15")


@pytest.fixture
def run(tmp_path):
    (tmp_path / "home").mkdir()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}

    def run(*arguments, files, **variables):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        command = [sys.executable, "-P", "-m", "backsearch", "run", *arguments]
        environment = inherited | {"HOME": str(tmp_path / "home"), **variables}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


def test_a_script_runs_as_python_would_run_it_with_the_files_options(run):
    files = {
        "backsearch.toml": """
            as_of = 2026-03-01
            clock = true
            [pins]
            "feed:prices" = { date_key = "day" }
            "agent:profile" = "Not available."
        """,
        "app/feed.py": """
            import datetime
            TODAY = datetime.date.today()
            def prices():
                return [{"day": "2026-01-10"}, {"day": "2026-02-10"}]
        """,
        "app/agent.py": """
            "An agent."
            import sys, threading
            from feed import TODAY, prices
            def profile():
                return "FUTURE"
            def work():
                ready.wait()
                print(__name__, __doc__, sys.argv, TODAY, prices(), profile())
            ready = threading.Event()
            threading.Thread(target=work).start()
            threading.Timer(0.05, ready.set).start()
            sys.exit(7)
        """,
    }
    done = run(*AT, "app/agent.py", "--as-of", "Will it?", files=files)
    assert (done.returncode, done.stderr) == (7, "")
    assert done.stdout == (
        "__main__ An agent. ['app/agent.py', '--as-of', 'Will it?'] 2026-01-15 [{'day': '2026-01-10'}] "
        "Not available.\n"
    )


def test_a_refusal_that_the_program_swallows_still_fails_the_command(run):
    program = """
        import sys, urllib.request
        from . import NAME
        try:
            urllib.request.urlopen(sys.argv[1])
        except Exception:
            print(NAME)
        sys.exit(0)
    """
    files = {"agent/__init__.py": "NAME = 'went on'", "agent/__main__.py": program}
    with World() as world:
        done = run(*AT, "-m", "agent", f"{world.url}/feed", files=files)
    assert (done.returncode, done.stdout, world.paths) == (1, "went on\n", [])
    assert "__main__.py:5" in done.stderr


@pytest.mark.full_size
def test_a_survey_drafts_a_file_that_allows_nothing_and_never_overwrites_one(run, tmp_path):
    files = {"agent.py": "import sys, urllib.request\nurllib.request.urlopen(sys.argv[1]).close()"}
    path = tmp_path / "backsearch.toml"
    assert "not valid Python" in run("--survey", "agent.py", files={"agent.py": "x = ("}).stderr
    assert not path.exists()
    with World() as world:
        command = ("agent.py", f"{world.url}/feed")
        assert run("--survey", *command, files=files).returncode == 3
        draft = path.read_text()
        assert not any(tomllib.loads(draft).values())
        assert "agent.py:2" in draft
        chosen = re.sub(r'# ("127\.0\.0\.1)', r"\1", draft, count=1)
        path.write_text(chosen)
        assert run(*AT, *command, files={}).returncode == 0
        again = run("--survey", *command, files={})
    assert path.read_text() == chosen
    assert "allowed_hosts = [" in again.stderr


@pytest.mark.parametrize("keeps_home", [False, pytest.param(True, marks=pytest.mark.full_size)])
def test_the_program_gets_a_new_home_with_sign_ins_and_models(run, tmp_path, keeps_home):
    program = """
        import json, os, pathlib
        cache = os.environ["XDG_CACHE_HOME"]
        names = ["~/.agent/memory", f"{cache}/feed/prices", "~/.aws/config", f"{cache}/huggingface/hub/model"]
        found = [pathlib.Path(name).expanduser().exists() for name in names]
        ours = [os.environ["BACKSEARCH_CACHE"]]
        print(json.dumps([found, str(pathlib.Path.home()), *ours]))
    """
    kept = ["home/.agent/memory", "cache/feed/prices", "home/.aws/config", "cache/huggingface/hub/model"]
    done = run(
        *AT,
        *["--keep-home"] * keeps_home,
        "agent.py",
        files={"agent.py": program, **dict.fromkeys(kept, "")},
        XDG_CACHE_HOME=str(tmp_path / "cache"),
        BACKSEARCH_CACHE="~/evidence.db",
    )
    found, home, evidence = json.loads(done.stdout)
    assert found == [keeps_home, keeps_home, True, True]
    assert Path(home).exists() == keeps_home
    assert evidence == ("~/evidence.db" if keeps_home else str(tmp_path / "home/evidence.db"))
    assert all((tmp_path / name).exists() for name in kept)


@pytest.mark.full_size
def test_a_file_from_a_survey_is_refused_in_a_later_run_despite_the_new_home(run, tmp_path):
    program = """
        import pathlib, subprocess, sys
        notes = pathlib.Path("notes.txt")
        if notes.exists():
            print(notes.read_text())
        else:
            notes.write_text("FUTURE")
            subprocess.run([sys.executable, "-c", ""])
    """
    run("--survey", "agent.py", files={"agent.py": program})
    draft = (tmp_path / "backsearch.toml").read_text()
    assert 'notes.txt",' in draft
    assert '# "python' in draft
    refused = run(*AT, "agent.py", files={})
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "notes.txt" in refused.stderr


def test_a_pin_that_the_script_does_not_define_stops_it_before_it_starts(run):
    files = {"agent.py": "print('started')", "backsearch.toml": '[pins]\n"agent:prices" = "No."'}
    done = run(*AT, "agent.py", files=files)
    assert (done.returncode, done.stdout) == (1, "")
    assert "does not define 'prices'" in done.stderr


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("allow_hosts = []", "unknown key 'allow_hosts'"),
        ('allow_real_date = "false"', "like allow_real_date = true"),
        ("allowed_tools = [1]", "allowed_tools = "),
        ('[pins]\ncache = "evidence.db"', "cache under"),
        ("clock = ", "not valid TOML"),
    ],
)
def test_a_bad_key_is_named(tmp_path, text, problem):
    (tmp_path / "backsearch.toml").write_text(text)
    with pytest.raises(ConfigurationError, match=problem):
        read_run_file(tmp_path / "backsearch.toml")


def test_paths_are_read_from_the_files_folder_even_after_a_byte_order_mark(tmp_path):
    (tmp_path / "other.toml").write_text('cache = "e.db"\r\nallowed_files = ["notes"]', encoding="utf-8-sig")
    options = read_run_file(tmp_path / "other.toml")
    assert options == {"cache": str(tmp_path / "e.db"), "allowed_files": [str(tmp_path / "notes")]}


@pytest.mark.parametrize(
    "name", ['a"]\nallow_real_date = true\n#', "C:\\new\r\x7f\x1b[2J", "{0} 新闻 📰\u2028"]
)
def test_any_name_stays_text_in_the_draft(name):
    with pytest.warns(LeakWarning), as_of("2026-01-15", strict=False) as survey:
        report_tool_call(name, "tool", "unpinned", {})
    survey._block.unpinned_tools[name] = name  # a file's path can be as odd
    draft = draft_from(survey, None)
    assert not any(tomllib.loads(draft).values())
    chosen = tomllib.loads(re.sub(r'(?m)^( *)# "', r'\1"', draft))
    assert chosen["allowed_tools"] == list(chosen["pins"]) == [name]
