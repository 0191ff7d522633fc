"""Every version of the documents in a git repository's history.

Only first parents are followed, so work on a branch counts from its merge. Git's plumbing commands are
used, since their output does not depend on the user's settings.
"""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from backsearch._block.calls import own_requests
from backsearch._cutoff import real_now
from backsearch._errors import ConfigurationError, RowError
from backsearch._support.progress import progress_bar
from backsearch.archive._documents import (
    DOCUMENT_SUFFIXES,
    MAX_DOCUMENT_BYTES,
    document_item,
    join_prefix,
    other_file_item,
)
from backsearch.archive._format import GIT_BOOKMARK, from_microseconds, is_placeholder, to_microseconds
from backsearch.archive._ingest import Bookmark, ImportItem, ImportItems, Withdrawal

_MICROSECONDS_IN_A_SECOND = 1_000_000
_LAST_PRINTABLE_TIME = to_microseconds(datetime.max.replace(tzinfo=UTC))
# A commit that was just made on another machine may be this far ahead of our clock.
_CLOCK_ERROR = timedelta(minutes=5)
# Git sets these for a hook, and they would override the folder that the user names.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
_LFS_POINTER = b"version https://git-lfs."


class _Commit(NamedTuple):
    id: str
    time: int
    """In microseconds since 1970."""


class _Change(NamedTuple):
    commit: _Commit
    path: str
    blob: str | None
    """The file's new content, or `None` if it is gone."""


class _Repository:
    """The repository that a folder or a file is in. Paths run from its top."""

    def __init__(self, path: Path) -> None:
        self._folder = path if path.is_dir() else path.parent
        self._pathspec = [] if path.is_dir() else [path.name]
        self._environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
        shallow, _, folder = self._run("rev-parse", "--is-shallow-repository", "--show-prefix").partition(
            "\n"
        )
        self.is_shallow = shallow == "true"
        self.folder = folder.removesuffix("\n")
        self.chosen = self.folder + "".join(self._pathspec)
        """The path of what the user named."""

    def commits(self) -> list[_Commit]:
        """The commits that lead to HEAD, oldest first, with their committer dates."""
        lines = self._run("rev-list", "--first-parent", "--reverse", "--timestamp", "HEAD", "--").splitlines()
        return [_Commit(name, int(time) * _MICROSECONDS_IN_A_SECOND) for time, name in map(str.split, lines)]

    def has(self, commit: _Commit) -> bool:
        return not self._run("cat-file", "--batch-check", given=f"{commit.id}\n").endswith("missing\n")

    def changes(self, since: _Commit | None, commits: list[_Commit]) -> list[_Change]:
        """How each commit differs from the one before it. A rename is a deletion and an addition."""
        parent = since.id if since else self._run("hash-object", "-t", "tree", "--stdin").strip()
        options = ("diff-tree", "-r", "-z", "--no-renames", "--no-abbrev")
        pathspec = ("--", *(self._pathspec or ["."]))
        pairs = "".join(f"{new.id} {old.id}\n" for old, new in pairwise(commits))
        # The first is compared apart, since what comes before it may be the empty tree, which is no commit.
        output = self._run(*options, parent, commits[0].id, *pathspec)
        output += self._run(*options, "--stdin", *pathspec, given=pairs)

        by_id, commit, changes = {each.id: each for each in commits}, commits[0], []
        fields = iter(output.split("\0")[:-1])
        for field in fields:
            if not field.startswith(":"):
                commit = by_id[field]
                continue
            old_mode, mode, old_blob, blob, _ = field[1:].split()
            path = next(fields)
            # Links and submodules have other modes than files.
            before, after = (each.startswith("100") for each in (old_mode, mode))
            if before != after or (after and blob != old_blob):
                changes.append(_Change(commit, path, blob if after else None))
        return changes

    @contextmanager
    def blobs(self) -> Iterator[Callable[[str], bytes]]:
        """A function that reads a blob, or as much of it as shows that it is too large."""
        command, pipe = self._command("cat-file", "--batch"), subprocess.PIPE
        with own_requests():
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=self._environment)
        with process:

            def read(blob: str) -> bytes:
                assert process.stdin is not None
                assert process.stdout is not None
                os.write(process.stdin.fileno(), f"{blob}\n".encode())
                header = process.stdout.readline().split()
                if len(header) == 3:
                    content, left = b"", int(header[2]) + 1  # a newline follows the content
                    while left and (piece := process.stdout.read(min(left, MAX_DOCUMENT_BYTES + 2))):
                        content, left = content or piece, left - len(piece)
                    if not left:
                        return content[:-1]
                raise ConfigurationError(f"git cannot read {blob} in {self._folder}. Check it with git fsck.")

            yield read

    def _command(self, *arguments: str) -> list[str]:
        return ["git", "-C", str(self._folder), "--literal-pathspecs", *arguments]

    def _run(self, *arguments: str, given: str = "") -> str:
        command = self._command(*arguments)
        try:
            with own_requests():
                done = subprocess.run(
                    command, input=given.encode(), capture_output=True, env=self._environment
                )
        except OSError as error:
            raise ConfigurationError(
                f"Cannot run git ({error.strerror}). Install it, and try again."
            ) from None
        if done.returncode:
            reason = " ".join(done.stderr.decode(errors="replace").split())[:400]
            raise ConfigurationError(f"Cannot read a git history at {self._folder}. git says: {reason}")
        return done.stdout.decode(errors="replace")


def git_items(
    path: Path,
    bookmarks: dict[str, str],
    *,
    prefix: str | None,
    encoding: str | None,
    progress: bool,
) -> ImportItems:
    """The versions and withdrawals since the last import of this history, and then where it now ends."""
    repository = _Repository(path)
    prefix = repository.folder if prefix is None else prefix
    bookmark = f"{GIT_BOOKMARK}{join_prefix(prefix, repository.chosen.removeprefix(repository.folder))}"
    stored = bookmarks.get(bookmark)
    since = _Commit(stored.split()[0], int(stored.split()[1])) if stored else None
    if repository.is_shallow and not (since and repository.has(since)):
        yield RowError(f"{path} is a shallow clone, which lacks older versions. Run: git fetch --unshallow.")
    commits, latest = _new_commits(repository, path, since), to_microseconds(real_now() + _CLOCK_ERROR)
    if since and since.time > latest:
        raise ConfigurationError(
            f"An earlier import of {path} met a commit dated {_date_of(since)}, and dated all later versions "
            "from then. Import the history into a new archive, with --skip-bad (skip_bad=True in Python)."
        )
    # No commit counts from before its parent, so one wrong clock would hold back all that follow it.
    for commit in (each for each in commits if each.time > latest):
        yield RowError(
            f"Commit {commit.id[:10]} in {path} is dated {_date_of(commit)}, which is after this import. "
            "With --skip-bad (skip_bad=True in Python), its changes count from the next commit that has a "
            "real date."
        )
    if not (commits := _in_order([each for each in commits if each.time <= latest], since)):
        return

    changes = repository.changes(since, commits)
    if not (changes or since):
        raise ConfigurationError(f"No commit has a file in {path}. Commit them, or import them with --date.")
    bar = progress_bar(len(changes), " versions", shown=progress, extra="archive", label=str(path))
    others: set[str] = set()
    with bar as advance, repository.blobs() as read_blob:
        for commit, file, blob in changes:
            advance()
            name = PurePosixPath(file.removeprefix(repository.folder))
            if any(part.startswith(".") for part in name.parts):
                continue
            url, where = join_prefix(prefix, str(name)), f"{file} in commit {commit.id[:10]}"
            if name.suffix.lower() in DOCUMENT_SUFFIXES:
                yield from _version(where, url, commit.time, read_blob(blob) if blob else b"", encoding)
            elif blob and file not in others:
                others.add(file)
                yield other_file_item(where, name)
    bookmarks[bookmark] = f"{commits[-1].id} {commits[-1].time}"  # for the next path of this same import
    yield Bookmark(bookmark, bookmarks[bookmark])


def _date_of(commit: _Commit) -> str:
    return f"{from_microseconds(min(commit.time, _LAST_PRINTABLE_TIME)):%Y-%m-%d %H:%M} UTC"


def _new_commits(repository: _Repository, path: Path, since: _Commit | None) -> list[_Commit]:
    commits = repository.commits()
    if since is None:
        return commits
    ids = [commit.id for commit in commits]
    if since.id in ids:
        return commits[ids.index(since.id) + 1 :]
    if not repository.has(since):
        raise ConfigurationError(
            f"The archive's documents of these names came from commit {since.id[:10]}, which {path} does not "
            "have. If this is another repository, keep its documents apart with --prefix NAME (prefix= in "
            "Python). If its history was rewritten, import it into a new archive."
        )
    # A rebase or a merge has taken that commit off the way to HEAD. What was in force until then stays so.
    second = since.time - since.time % _MICROSECONDS_IN_A_SECOND
    start = next((index for index, commit in enumerate(commits) if commit.time >= second), None)
    if start is None:
        raise ConfigurationError(
            f"The archive already holds commit {since.id[:10]}, which is later than what is checked out in "
            f"{path}. Check out the branch that was imported, or import this one into a new archive."
        )
    return commits[start:]


def _in_order(commits: list[_Commit], since: _Commit | None) -> list[_Commit]:
    """The commits, each dated after the one before it: a second may hold several, and clocks can be wrong.

    Opening commits that are dated 1970 are left out, so their files count from the first real date.
    """
    ordered, previous = [], since
    for commit in commits:
        if previous or not is_placeholder(commit.time):
            previous = commit._replace(time=max(commit.time, previous.time + 1)) if previous else commit
            ordered.append(previous)
    return ordered


def _version(where: str, url: str, time: int, content: bytes, encoding: str | None) -> ImportItems:
    item = document_item(where, url, content, encoding)
    if content.startswith(_LFS_POINTER):
        item = RowError(f"{where}: it is kept in Git LFS, which is not read.")
    if isinstance(item, ImportItem) and isinstance(item.document, dict):
        yield ImportItem(where, {**item.document, "crawl_date": from_microseconds(time)}, has_real_time=True)
        return
    if isinstance(item, RowError):
        yield item
    # Whether the file is gone, empty or skipped as unreadable, its last version is no longer in force.
    yield Withdrawal(url, time)
