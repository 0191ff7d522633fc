"""`archive add --git`, on real repositories."""

import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from backsearch import ConfigurationError, as_of
from backsearch._cli import main
from backsearch.archive import Archive


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "-b", "main")

    def git(self, *arguments, at="2020-01-01T12:00:00"):
        who = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
        dates = {"GIT_COMMITTER_DATE": f"{at} +0000", "GIT_AUTHOR_DATE": "2001-01-01T12:00:00 +0000"}
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **who, **dates}
        subprocess.run(["git", *arguments], cwd=self.path, env=environment, check=True, capture_output=True)

    def commit(self, day, files, *options):
        """`None` deletes a file."""
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content.encode() if isinstance(content, str) else content)
        self.git("add", "--all")
        self.git("commit", "-m", "Edit", *options, at=day if "T" in day else f"{day}T12:00:00")


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "handbook")


def in_force(archive, cutoff):
    hits = archive.search("rule", as_of=cutoff, k=50).hits
    return {hit.url: archive.fetch(hit.url, as_of=cutoff).text.removeprefix("rule ") for hit in hits}


def test_every_version_is_in_force_from_its_commit(repository, tmp_path, capsys):
    """A second run adds only the new commits, and ends where one run of them all would."""
    repository.commit("2021-01-01", {"hotel.md": "rule 100", "pets.txt": "rule cats", "logo.png": b"\0"})
    repository.commit("2022-01-01", {"hotel.md": "rule 150", ".github/notes.md": "rule hidden"})
    command = ["archive", "add", str(tmp_path / "docs.db"), str(repository.path), "--git"]
    assert main(command) == 0
    repository.commit("2022-05-02", {"pets.txt": None})
    repository.commit("2023-01-01", {"hotel.md": None, "travel/hôtel [1].md": "rule 150"})
    assert main(command) == main(command) == 0
    reports = [line.partition(": ")[2] for line in capsys.readouterr().out.splitlines()]
    assert reports == ["3 added, 1 not pages.", "1 added, 2 withdrawn.", "0 added."]

    archive, at_once = Archive(tmp_path / "docs.db"), Archive(tmp_path / "once.db")
    assert in_force(archive, "2020-12-31") == {}
    assert in_force(archive, "2022-01-01T11:59:59Z") == {"hotel.md": "100", "pets.txt": "cats"}
    assert in_force(archive, "2022-01-01T12:00:00Z") == {"hotel.md": "150", "pets.txt": "cats"}
    assert in_force(archive, "2022-09-01") == {"hotel.md": "150"}
    assert in_force(archive, "2024-01-01") == {"travel/hôtel [1].md": "150"}
    at_once.import_file(repository.path, git=True)
    assert at_once.versions() == archive.versions()


def test_work_on_a_branch_counts_from_its_merge(repository, archive):
    repository.commit("2021-01-01", {"a.md": "rule old"})
    repository.git("switch", "-c", "draft")
    repository.commit("2021-02-01", {"a.md": "rule new"})
    repository.git("switch", "main")
    repository.git("merge", "--no-ff", "draft", "-m", "Merge", at="2021-06-01T12:00:00")
    archive.import_file(repository.path, git=True)
    assert [in_force(archive, day)["a.md"] for day in ("2021-05-31", "2021-06-01")] == ["old", "new"]


def test_the_order_of_commits_outranks_their_clocks(repository, archive):
    """No version counts from before its parent, and of one second's commits the last is in force."""
    repository.commit("1970-01-01T00:00:01", {"b.md": "rule undated"})
    repository.commit("2021-03-01T00:00:00", {"a.md": "rule 0"})
    for number, day in enumerate(["2021-03-01T00:00:00"] * 3 + ["2020-01-01"], start=1):
        repository.commit(day, {"a.md": f"rule {number}"})
        archive.import_file(repository.path, git=True)
        assert in_force(archive, "2021-03-01T00:00:01Z") == {"a.md": str(number), "b.md": "undated"}
    assert in_force(archive, "2021-02-28") == {}


def test_a_rewritten_history_leaves_the_past_as_it_was(repository, archive):
    repository.commit("2021-01-01", {"a.md": "rule one"})
    repository.commit("2021-02-01", {"b.md": "rule mistake"})
    archive.import_file(repository.path, git=True)
    repository.commit("2021-03-01", {"b.md": None, "c.md": "rule mended"}, "--amend")
    archive.import_file(repository.path, git=True)
    assert in_force(archive, "2021-02-15") == {"a.md": "one", "b.md": "mistake"}
    assert in_force(archive, "2021-03-01") == {"a.md": "one", "c.md": "mended"}
    repository.git("checkout", "HEAD~")
    with pytest.raises(ConfigurationError, match="later than what is checked out"):
        archive.import_file(repository.path, git=True)


def test_a_folder_or_a_file_of_a_repository(repository, archive, monkeypatch):
    """Git sets GIT_DIR in a hook, which is a natural place to run the import from."""
    repository.commit("2021-01-01", {"docs/a.md": "rule a", "b.md": "rule b", "c.md": "rule c"})
    repository.commit("2021-02-01", {"docs/a.md": "rule a2", "c.md": "rule c2"})
    monkeypatch.setenv("GIT_DIR", ".git")
    archive.import_file(repository.path / "docs", repository.path / "b.md", git=True)
    assert in_force(archive, "2022-01-01") == {"docs/a.md": "a2", "b.md": "b"}


def test_two_repositories_do_not_overwrite_one_another(repository, archive, tmp_path):
    other = Repository(tmp_path / "other")
    repository.commit("2021-01-01", {"README.md": "rule ours"})
    other.commit("2021-02-01", {"README.md": "rule theirs"})
    with pytest.raises(ConfigurationError, match="--prefix"):
        archive.import_file(repository.path, other.path, git=True)
    archive.import_file(repository.path, git=True)
    with pytest.raises(ConfigurationError, match="--prefix"):
        archive.import_file(other.path, git=True)
    archive.import_file(other.path, git=True, prefix="other")
    assert in_force(archive, "2022-01-01") == {"README.md": "ours", "other/README.md": "theirs"}


def test_an_unreadable_or_emptied_version_ends_the_one_before(repository, archive):
    repository.commit("2021-01-01", {"a.md": "rule one", "b.md": "rule one", "c.pdf": "%PDF-"})
    repository.commit("2021-02-01", {"a.md": "rule café".encode("cp1252"), "b.md": ""})
    with pytest.raises(ConfigurationError, match=r"a\.md in commit \w+: the text is not UTF-8"):
        archive.import_file(repository.path, git=True)
    report = archive.import_file(repository.path, git=True, skip_bad=True)
    assert (report.added, report.withdrawn, len(report.skipped)) == (2, 2, 2)
    assert in_force(archive, "2021-02-01") == {}


def test_a_missing_or_partial_history_is_refused(repository, archive, tmp_path):
    with pytest.raises(ConfigurationError, match="Cannot read a git history"):
        archive.import_file(repository.path, git=True)
    repository.commit("2021-01-01", {"a.md": "rule one"})
    repository.commit("2021-02-01", {"a.md": "rule two"})
    repository.git("clone", "--depth", "1", repository.path.as_uri(), tmp_path / "shallow")
    with pytest.raises(ConfigurationError, match="git fetch --unshallow"):
        archive.import_file(tmp_path / "shallow", git=True)
    (repository.path / "untracked").mkdir()
    with pytest.raises(ConfigurationError, match="No commit has a file"):
        archive.import_file(repository.path / "untracked", git=True)


def test_a_commit_dated_after_the_import_is_refused_or_counts_from_the_next(repository, archive):
    repository.commit("2021-01-01", {"a.md": "rule old"})
    repository.commit("2096-01-01", {"b.md": "rule misdated"})
    with pytest.raises(ConfigurationError, match=r"Commit \w{10} in .* is dated 2096-01-01.*--skip-bad"):
        archive.import_file(repository.path, git=True)
    assert len(archive.import_file(repository.path, git=True, skip_bad=True).skipped) == 1
    repository.commit("2023-01-01", {"a.md": "rule new"})
    archive.import_file(repository.path, git=True, skip_bad=True)
    assert in_force(archive, "2022-12-31") == {"a.md": "old"}
    assert in_force(archive, "2023-01-01") == {"a.md": "new", "b.md": "misdated"}
    assert archive.import_file(repository.path, git=True).added == 0


def test_a_commit_from_a_clock_that_is_a_minute_fast_is_imported(repository, archive):
    repository.commit(f"{datetime.now(UTC) + timedelta(minutes=1):%Y-%m-%dT%H:%M:%S}", {"a.md": "rule"})
    assert archive.import_file(repository.path, git=True).added == 1


def test_an_archive_that_already_holds_a_future_commit_is_not_added_to(repository, archive, monkeypatch):
    repository.commit("2096-01-01", {"a.md": "rule old"})
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("backsearch.archive._git._CLOCK_ERROR", timedelta(days=36_500))
        archive.import_file(repository.path, git=True)
    repository.commit("2023-01-01", {"a.md": "rule new"})
    with pytest.raises(ConfigurationError, match=r"dated 2096-01-01.*new archive"):
        archive.import_file(repository.path, git=True)


def test_a_history_can_be_imported_inside_a_block(repository, archive):
    repository.commit("2021-01-01", {"a.md": "rule old"})
    repository.commit("2023-01-01", {"a.md": "rule new"})
    with as_of("2022-01-01") as run:
        assert archive.import_file(repository.path, git=True).added == 2
        assert in_force(archive, "2022-01-01") == {"a.md": "old"}
    assert not run.warnings
