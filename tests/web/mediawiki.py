"""A real MediaWiki on loopback, from Debian's packages: mediawiki, php-cli and php-sqlite3."""

import os
import re
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path
from xml.sax.saxutils import escape

HOME = Path(os.environ.get("MEDIAWIKI_HOME", "/usr/share/mediawiki"))

_SETTINGS = """
$wgServer = WebRequest::detectServer();
$wgJobRunRate = 0;
$wgEnableEmail = false;
$wgPingback = false;
$wgExtraNamespaces[100] = 'Portal';
$wgExtraNamespaces[101] = 'Portal_talk';
"""


class MediaWiki:
    """An empty wiki in `folder`, which answers at `api_url` inside `with`. Times are in ISO form."""

    def __init__(self, folder, language="en"):
        assert HOME.is_dir(), "Run: apt-get install --no-install-recommends mediawiki php-cli php-sqlite3"
        self._folder = Path(folder)
        self._environment = dict(os.environ)
        self._run(
            "install",
            *("--dbtype", "sqlite", "--dbpath", folder, "--confpath", folder, "--lang", language),
            *("--server", "http://127.0.0.1", "--scriptpath", "", "--pass", "loopback-test-pass"),
            *("Test", "Admin"),
        )
        settings = self._folder / "LocalSettings.php"
        settings.write_text(settings.read_text() + _SETTINGS)
        self._environment["MW_CONFIG_FILE"] = str(settings)

    def __enter__(self):
        log = self._folder / "server.log"
        with log.open("w") as output:
            command = ["php", "-d", "opcache.enable_cli=1", "-S", "127.0.0.1:0", "-t", HOME]
            self._server = subprocess.Popen(command, env=self._environment, stdout=output, stderr=output)
        while not (address := re.search(r"http://127\.0\.0\.1:\d+", log.read_text())):
            assert self._server.poll() is None, log.read_text()
            time.sleep(0.05)
        self.url = address[0]
        self.api_url = f"{self.url}/api.php"
        return self

    def __exit__(self, *error):
        self._server.terminate()
        self._server.wait()

    def requests_served(self):
        return (self._folder / "server.log").read_text().count("GET /api.php")

    def add(self, pages):
        """Import `{title: [(time, wikitext), ...]}`. A revision may have an edit summary as a third item."""
        dump = self._folder / "dump.xml"
        xml = "".join(
            f"<page><title>{escape(title)}</title>{''.join(_revision(*edit) for edit in edits)}</page>"
            for title, edits in pages.items()
        )
        dump.write_text(
            f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" version="0.11">{xml}</mediawiki>',
            encoding="utf-8",
        )
        self._run("importDump", "--no-updates", dump)

    def index(self):
        """Make search find the pages as they now stand."""
        self._run("rebuildtextindex")

    def move(self, old, new, at, *, redirect=True, reason=""):
        options = [
            "--u",
            "Admin",
            *(["--r", reason] if reason else []),
            *([] if redirect else ["--noredirects"]),
        ]
        said = self._run_at(at, "moveBatch", *options, stdin=f"{old}|{new}\n")
        assert "FAILED" not in said, said

    def delete(self, title, at):
        self._run_at(at, "deleteBatch", "--u", "Admin", stdin=f"{title}\n")

    def protect(self, title, at, reason=""):
        self._run_at(at, "protect", "--user", "Admin", "--reason", reason or "Testing", title)

    def merge_history(self, source, destination, at):
        """Give the source's older revisions to the destination, as Special:MergeHistory does."""
        php = (
            "$merger = MediaWiki\\MediaWikiServices::getInstance()->getMergeHistoryFactory()"
            f"->newMergeHistory(Title::newFromText('{source}'), Title::newFromText('{destination}')); "
            "echo $merger->merge(User::newFromName('Admin'))->isOK() ? 'merged' : 'refused';\n"
        )
        said = self._run_at(at, "eval", stdin=php)
        assert "merged" in said, said

    def hide(self, at, what="text"):
        """Hide the text or the summary of the revisions made at that time, as an administrator can."""
        bit = {"text": 1, "summary": 2}[what]
        self._sql(
            "UPDATE revision SET rev_deleted = rev_deleted | ? WHERE rev_timestamp = ?", bit, _digits(at)
        )

    def _run_at(self, at, script, *arguments, stdin=""):
        """Run a script, which dates its work by the clock, and then redate what it added."""
        [(revision,)] = self._sql("SELECT coalesce(max(rev_id), 0) FROM revision")
        [(entry,)] = self._sql("SELECT coalesce(max(log_id), 0) FROM logging")
        said = self._run(script, *arguments, stdin=stdin)
        self._sql("UPDATE revision SET rev_timestamp = ? WHERE rev_id > ?", _digits(at), revision)
        self._sql("UPDATE logging SET log_timestamp = ? WHERE log_id > ?", _digits(at), entry)
        return said

    def _sql(self, statement, *values):
        with closing(sqlite3.connect(self._folder / "my_wiki.sqlite", timeout=30)) as database, database:
            return database.execute(statement, values).fetchall()

    def _run(self, script, *arguments, stdin=""):
        # Compiled code is kept between scripts, which would otherwise spend most of their time on it.
        cache = ["-d", "opcache.enable_cli=1", "-d", f"opcache.file_cache={self._folder}"]
        command = ["php", *cache, HOME / "maintenance" / f"{script}.php", *arguments]
        done = subprocess.run(command, env=self._environment, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr


def _revision(at, wikitext, summary=""):
    return (
        f"<revision><timestamp>{at}</timestamp><contributor><ip>127.0.0.1</ip></contributor>"
        f"<comment>{escape(summary)}</comment><model>wikitext</model><format>text/x-wiki</format>"
        f'<text xml:space="preserve">{escape(wikitext)}</text></revision>'
    )


def _digits(at):
    return re.sub(r"\D", "", at)
