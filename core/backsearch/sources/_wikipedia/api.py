"""Asking MediaWiki's Action API, within Wikimedia's limits, for pages as they stood at one instant."""

import json
import re
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal, Self
from urllib.parse import quote, urlencode, urljoin

from backsearch._cutoff import real_now
from backsearch._errors import ConfigurationError, ServiceUnavailableError
from backsearch._evidence import Answer
from backsearch._http import Message, Pace, Response, Retry, Service, Session
from backsearch._support.domains import host_of, within
from backsearch._support.options import CONTACT_VARIABLE, WIKIPEDIA_URL_VARIABLE, read_base_url
from backsearch.sources._contact import read_contact, user_agent
from backsearch.sources._source import FetchRequest, SearchRequest

# Wikimedia allows 200 requests a minute with a contact. This leaves a margin for clocks and other programs.
PACE = Pace(per_minute=180, at_once=3, pause_seconds=5)

_LANGUAGE = re.compile(r"[a-z]{2,12}(-[a-z]{1,12}){0,2}")
# The wiki refuses a request while its databases are more seconds behind than this.
_MAX_LAG_SECONDS = 5
_PASSING_ERROR = re.compile(r"maxlag|ratelimited|readonly|internal_api_error.*|.*(backend|busy).*")

WIKIMEDIA_DOMAINS = [
    *(f"wiki{project}.org" for project in ("pedia", "media", "books", "data", "news", "quote", "source")),
    *("wikiversity.org", "wikivoyage.org", "wiktionary.org", "mediawiki.org"),
]
# The forms of contact that Wikimedia finds in a User-Agent, in the order in which it looks for them.
_CONTACT_FORMS = (
    r"[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}",
    r"https?://[\w-]+(?:\.[\w-]+)*",
    r"(?<=\[\[)[Uu]ser:[\w .-]+(?=\]\])|\(\w+:[\w-]+; [Uu]ser:[\w .-]+(?=\))",
)
# Domains that are reserved for examples, and the stand-ins that manuals use.
_PLACEHOLDER = re.compile(
    r".*[@./](example(\.(com|org|net|edu))?|test|invalid|localhost)"
    r"|.*[@/](www\.)?(your|my)[-_]?(domain|company|site|website|email|org)\.\w+"
    r"|(you|your[._-]?(name|e?mail)?)@.*|.*@domain\.com"
    r"|.*user:(your ?)?(name|username|example)",
    re.IGNORECASE,
)


def _contact_problem(agent: str) -> str | None:
    """Why Wikimedia would not give this User-Agent an allowance of its own, or `None` if it would."""
    contact = next((found[0] for form in _CONTACT_FORMS if (found := re.search(form, agent))), None)
    if contact is None:
        return "It would not recognise the contact given, and would allow only 10 requests a minute."
    if _PLACEHOLDER.fullmatch(contact):
        return "The contact given is a placeholder, and everyone who uses it shares one allowance."
    return None


class MediaWikiService(Service):
    def __init__(self, base_url: str, contact: str | None) -> None:
        super().__init__(base_url)
        self._user_agent = user_agent(contact)
        self._contact_problem = None
        if within(host_of(base_url), WIKIMEDIA_DOMAINS):
            self.pacing_key = "wikipedia.org"  # One limit covers every project and language.
            self._contact_problem = _contact_problem(self._user_agent) if contact else "None was given."

    def headers(self) -> Mapping[str, str]:
        if self._contact_problem:
            raise ConfigurationError(
                "Wikipedia asks every program for a way to reach the person who runs it. "
                f"{self._contact_problem} Give your own email address, a page of yours that starts with "
                "https://, or your Wikipedia account as [[User:Name]], with contact=, with --contact, or in "
                f"{CONTACT_VARIABLE}."
            )
        return {"user-agent": self._user_agent}

    def error_for(self, response: Response) -> Exception:
        return ConfigurationError(
            f"The wiki answered {response.status}. Check that base_url is the address of its api.php, and "
            "that the contact is your own.",
            **self.facts(response),
        )

    def decode(self, message: Message, answer: Answer) -> dict[str, Any]:
        try:
            reply = json.loads(answer.content)
        except ValueError:
            reply = None
        substance = reply.get("error", reply.get("query")) if isinstance(reply, dict) else None
        if not substance or not isinstance(substance, dict):
            raise Retry("a reply that is not from a MediaWiki api.php")
        if "timed out" in str(reply.get("warnings")):
            raise Retry("a search that ran out of time")
        if "error" not in reply:
            return dict(reply)
        code = str(reply["error"].get("code"))
        if code == "invalidtitle":
            return {"query": {}}
        if _PASSING_ERROR.fullmatch(code):
            raise Retry("the wiki being too busy")
        # The wiki's words can name a page as it is called today, so they stay out of the message.
        detail = self.detail(f"{code}: {reply['error'].get('info')}")
        if code == "readapidenied":
            raise ConfigurationError("The wiki can be read only by users who are logged in.", detail=detail)
        raise ServiceUnavailableError(
            "The wiki refused a request. This error's detail says why.", detail=detail
        )


class MediaWikiApi:
    """One wiki's `action=query`. Requests are paced and retried, and cached if a client is calling.

    Args:
        contact: The user's email address or web page. Default: `BACKSEARCH_CONTACT`.
        language: The code of a Wikipedia.
        base_url: The address of `api.php`. Default: `BACKSEARCH_WIKIPEDIA_URL`, or else that Wikipedia's.
    """

    def __init__(self, contact: str | None = None, language: str = "en", base_url: str | None = None) -> None:
        if not isinstance(language, str) or not _LANGUAGE.fullmatch(language):
            raise ConfigurationError(
                f"language must be a Wikipedia's code, like 'en' or 'de', not {language!r}."
            )
        url = read_base_url(base_url, WIKIPEDIA_URL_VARIABLE, f"https://{language}.wikipedia.org/w/api.php")
        self.service = MediaWikiService(url, read_contact(contact))
        self.kind: Literal["search", "fetch"] = "fetch"
        self.day: date | None = None
        self.session: Session | None = None

    def for_request(self, request: SearchRequest | FetchRequest) -> Self:
        """A copy whose requests are cached and counted as part of a client's search or fetch."""
        api = copy(self)
        api.kind = "search" if isinstance(request, SearchRequest) else "fetch"
        api.day, api.session = request.cutoff.date, request.session
        return api

    def query(self, **parameters: object) -> dict[str, Any]:
        """The `query` object of the first reply."""
        return next(self.batches(**parameters))

    def batches(self, **parameters: object) -> Iterator[dict[str, Any]]:
        """The `query` object of each reply, asked for as it is needed. `continues` says if more follow."""
        position: dict[str, Any] = {}
        while True:
            reply = self._send({**parameters, **position})
            yield {**reply["query"], "continues": "continue" in reply}
            if "continue" not in reply:
                return
            if reply["continue"] == position:
                raise ServiceUnavailableError("The wiki keeps giving the same part of a list.")
            position = reply["continue"]

    def article_url(self, title: str) -> str:
        return urljoin(self.service.base_url, "/wiki/") + quote(title.replace(" ", "_"), safe=":/(),")

    def permalink(self, revision_id: int) -> str:
        return urljoin(self.service.base_url, f"index.php?oldid={revision_id}")

    def _send(self, parameters: Mapping[str, object]) -> Any:
        day = self.day or real_now().date()
        # The wiki only echoes requestid. It keeps a list cached for one cutoff from serving a later one.
        fixed = {"format": "json", "formatversion": 2, "maxlag": _MAX_LAG_SECONDS, "requestid": day}
        url = f"{self.service.base_url}?{urlencode({'action': 'query', **parameters, **fixed})}"
        return (self.session or Session()).send(self.service, Message(self.kind, url, day, pace=PACE))


_MOST_REDIRECTS = 5
_LONGEST_TITLE_BYTES = 300
_NOT_IN_TITLES = re.compile(r"[|<>\[\]{}\x00-\x1f\x7f]")
# Each language has its own word for REDIRECT.
_REDIRECT = re.compile(r"\s*[#\uff03][^\s\[]+\s*:?\s*\[\[:?([^\]|#]*)")
_LINK = re.compile(r"\[\[:?([^\]|]*)")


@dataclass(frozen=True)
class Revision:
    """One version of a page. It has no title, since the API gives only today's."""

    page_id: int
    id: int
    timestamp: datetime
    wikitext: str

    @property
    def redirect_target(self) -> str | None:
        redirect = _REDIRECT.match(self.wikitext)
        return redirect[1] if redirect else None


@dataclass(frozen=True)
class _LogEntry:
    kind: str
    action: str
    page_id: int
    is_later: bool


class History:
    """Answers questions about one instant. Make one for each search or fetch.

    A page's history moves with it when it is renamed. So asking the API for an old revision by title gives
    old text under a later name, and finds nothing under the name that the page really had.
    """

    def __init__(self, api: MediaWikiApi, instant: datetime) -> None:
        self._api = api
        self._instant = instant
        self._start = instant.replace(microsecond=0, tzinfo=None).isoformat() + "Z"
        self._logs: dict[str, list[_LogEntry]] = {}

    def revision_of(self, page_id: int) -> Revision | None:
        """The page's revision in force, or the last before it whose text has not been hidden since."""
        return self._revision_in(self._page(pageids=page_id))

    def page_id_of(self, revision_id: int) -> int | None:
        """The page of a revision that had been made by then."""
        reply = self._api.query(prop="revisions", revids=revision_id, rvprop="timestamp")
        for page in reply.get("pages", []):
            if not self._is_later(page["revisions"][0]):
                return int(page["pageid"])
        return None

    def find(self, title: str) -> tuple[str, Revision] | None:
        """The name and revision of the article that a title then led to, by the redirects of that time."""
        for _ in range(_MOST_REDIRECTS + 1):
            found = self._named(title)
            if found is None or found[1].redirect_target is None:
                return found
            title = found[1].redirect_target
        return None

    def name_of(self, revision: Revision, *, most_requests: int | None = None) -> str | None:
        """The name that the revision's page then had, or `None` if that cannot be told."""
        edits: dict[int, dict[str, Any]] = {}
        name = None
        batches = self._api.batches(
            prop="revisions",
            pageids=revision.page_id,
            rvstartid=revision.id,
            rvdir="newer",
            rvlimit="max",
            rvprop="ids|timestamp|size|sha1|comment",
        )
        for count, batch in enumerate(batches, start=1):
            [page] = batch["pages"]
            name = page.get("title")
            for edit in page.get("revisions", []):
                edits[edit["revid"]] = edit
                if not self._is_later(edit):
                    continue
                if edit["parentid"] not in edits:
                    return None  # Two pages' histories were joined, so the older one had another name.
                # Moving or protecting a page adds a revision that changes nothing. The first link in its
                # summary is the name that the page had until then.
                if _may_be_unchanged(edit, edits[edit["parentid"]]):
                    if "comment" not in edit:
                        return None
                    if link := _LINK.search(edit["comment"]):
                        return link[1] if self._log_confirms(link[1], revision.page_id) else None
            if count == most_requests and batch["continues"]:
                return None
        return name

    def _named(self, title: str) -> tuple[str, Revision] | None:
        if not _may_be_title(title):
            return None
        page = self._page(titles=title)
        if not page or page.get("invalid") or page.get("special"):
            return None
        name = page["title"]
        log = self._log(name)
        moved_away = next((entry for entry in log if entry.is_later and entry.kind == "move"), None)
        revision = self.revision_of(moved_away.page_id) if moved_away else self._revision_in(page)
        if revision is None:
            return None
        # An earlier log entry under this name spares reading the long history of a much-edited page.
        had_name = any(entry.page_id == revision.page_id and not entry.is_later for entry in log)
        return (name, revision) if had_name or self.name_of(revision) == name else None

    def _log_confirms(self, name: str, page_id: int) -> bool:
        """Whether the page is known to have had this name, and did not take it from a redirect later.

        A summary alone proves nothing: anyone can write one, and a few languages put the new name first
        when a move replaces a redirect.
        """
        for entry in self._log(name) if _may_be_title(name) else []:
            if entry.is_later and (entry.page_id == page_id or entry.action == "delete_redir"):
                return entry.action not in ("delete_redir", "move_prot")
        return False

    def _log(self, name: str) -> list[_LogEntry]:
        """What was done to pages while they had this name, oldest first."""
        if name not in self._logs:
            batches = self._api.batches(
                list="logevents", letitle=name, ledir="newer", lelimit="max", leprop="ids|type|timestamp"
            )
            self._logs[name] = [
                _LogEntry(entry["type"], entry["action"], entry.get("logpage", 0), self._is_later(entry))
                for batch in batches
                for entry in batch.get("logevents", [])
            ]
        return self._logs[name]

    def _page(self, **which: int | str) -> dict[str, Any]:
        reply = self._api.query(
            prop="revisions",
            rvstart=self._start,
            rvdir="older",
            rvlimit=1,
            rvprop="ids|timestamp|content",
            rvslots="main",
            **which,
        )
        return next(iter(reply.get("pages", [])), {})

    def _revision_in(self, page: dict[str, Any]) -> Revision | None:
        if not page.get("revisions"):
            return None
        [edit] = page["revisions"]
        if "content" not in edit["slots"]["main"]:
            edit = next(self._visible_edits(page["pageid"]), None)
        if edit is None:
            return None
        if self._is_later(edit):
            raise ServiceUnavailableError("The wiki ignored the cutoff, so its answer was not used.")
        timestamp = datetime.fromisoformat(edit["timestamp"])
        return Revision(page["pageid"], edit["revid"], timestamp, edit["slots"]["main"]["content"])

    def _visible_edits(self, page_id: int) -> Iterator[dict[str, Any]]:
        batches = self._api.batches(
            prop="revisions", pageids=page_id, rvstart=self._start, rvlimit="max", rvprop="ids|sha1"
        )
        for edit in (edit for batch in batches for edit in batch["pages"][0].get("revisions", [])):
            if "sha1" in edit:
                reply = self._api.query(
                    prop="revisions", revids=edit["revid"], rvprop="ids|timestamp|content", rvslots="main"
                )
                yield reply["pages"][0]["revisions"][0]

    def _is_later(self, record: dict[str, Any]) -> bool:
        return datetime.fromisoformat(record["timestamp"]) > self._instant


def _may_be_title(text: str) -> bool:
    return (
        bool(text.strip()) and len(text.encode()) <= _LONGEST_TITLE_BYTES and not _NOT_IN_TITLES.search(text)
    )


def _may_be_unchanged(edit: dict[str, Any], parent: dict[str, Any]) -> bool:
    # A hidden revision has a size but no checksum.
    return all(edit[key] == parent[key] for key in ("size", "sha1") if key in edit and key in parent)
