"""Importing a git history of two lengths, beside `git log -p`, which reads the same versions.

Each commit rewrites one sentence in each of two of 200 documents, and every twentieth also deletes one.
The sentences are drawn from --corpus, a JSON Lines file with a "text" field.
"""

import argparse
import random
import subprocess
import tempfile
import time
from pathlib import Path

from archive_workload import compare, sentences_of, show

from backsearch.archive import Archive

DOCUMENTS = 200
SENTENCES_PER_DOCUMENT = 20
NEW_COMMITS = 10


def history(sentences, commits):
    """The commits, as input for `git fast-import`."""
    chance = random.Random(1)
    documents = [chance.choices(sentences, k=SENTENCES_PER_DOCUMENT) for _ in range(DOCUMENTS)]
    for number in range(commits):
        yield f"commit refs/heads/main\ncommitter <> {1_600_000_001 + 3600 * number} +0000\ndata 0\n".encode()
        deleted, *edited = chance.sample(range(DOCUMENTS), 3)
        for page in edited:
            documents[page][chance.randrange(SENTENCES_PER_DOCUMENT)] = chance.choice(sentences)
            text = "\n".join(documents[page]).encode()
            yield b"M 100644 inline docs/%d.md\ndata %d\n%b\n" % (page, len(text), text)
        if number % 20 == 19:
            yield b"D docs/%d.md\n" % deleted


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(sentences, commits, folder):
    def git(*arguments, **options):
        subprocess.run(["git", "-C", folder, *arguments], check=True, stdout=subprocess.DEVNULL, **options)

    git("init", "--bare", "-b", "main")
    git("fast-import", "--quiet", input=b"".join(history(sentences, commits + NEW_COMMITS)))
    git("repack", "-adfq")  # packed as a clone is
    git("branch", "later")
    git("update-ref", "HEAD", f"later~{NEW_COMMITS}")
    with Archive(folder / "docs.db") as archive:
        figures = {"import ms": 1000 * timed(lambda: archive.import_file(folder, git=True))}
        figures["git log -p ms"] = 1000 * timed(lambda: git("log", "-p"))
        git("update-ref", "HEAD", "later")
        figures[f"{NEW_COMMITS} more ms"] = 1000 * timed(lambda: archive.import_file(folder, git=True))
        return {**figures, "versions": len(archive.versions())}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--commits", type=int, nargs=2, default=[1_000, 10_000])
    options = parser.parse_args()
    sentences, figures = sentences_of(options.corpus), []
    for commits in options.commits:
        with tempfile.TemporaryDirectory() as folder:
            figures.append(measure(sentences, commits, Path(folder)))
        show(f"{commits:,} commits", figures[-1])
    compare("longer / shorter", figures[1], figures[0])


if __name__ == "__main__":
    main()
