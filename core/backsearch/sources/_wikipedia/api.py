"""Asking MediaWiki's Action API, within Wikimedia's limits."""

import json
import re
from collections.abc import Iterator, Mapping
from copy import copy
from datetime import UTC, date, datetime
from typing import Any, Literal, Self
from urllib.parse import quote, urlencode, urljoin

from backsearch._errors import ConfigurationError, ServiceUnavailableError
from backsearch._evidence import Answer
from backsearch._http import Message, Pace, Response, Retry, Service, send
from backsearch._support.domains import host_of, within
from backsearch._support.options import CONTACT_VARIABLE, WIKIPEDIA_URL_VARIABLE, read_base_url
from backsearch.sources._contact import read_contact, user_agent

# Wikimedia allows 200 requests a minute with a contact. This leaves a margin for clocks and other programs.
PACE = Pace(per_minute=180, at_once=3, pause_seconds=5)

_LANGUAGE = re.compile(r"[a-z]{2,12}(-[a-z]{1,12}){0,2}")
# The wiki refuses a request while its databases are more seconds behind than this.
_MAX_LAG_SECONDS = 5
_PASSING_ERROR = re.compile(r"maxlag|ratelimited|readonly|internal_api_error.*|.*(backend|busy).*")


class MediaWikiService(Service):
    def __init__(self, base_url: str, contact: str | None) -> None:
        super().__init__(base_url)
        self._user_agent = user_agent(contact) if contact else None
        if within(host_of(base_url), ["wikipedia.org"]):
            self.pacing_key = "wikipedia.org"  # One limit covers every language.

    def headers(self) -> Mapping[str, str]:
        if self._user_agent is None:
            raise ConfigurationError(
                "Wikipedia asks every program for a way to reach the person who runs it. Give your email "
                'address or web page with Wikipedia(contact="you@example.org"), with --contact, or in '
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

    def for_call(self, kind: Literal["search", "fetch"], day: date) -> Self:
        """A copy whose requests are cached as part of a search or fetch with a cutoff on that day."""
        api = copy(self)
        api.kind, api.day = kind, day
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
        day = self.day or datetime.now(UTC).date()
        # The wiki only echoes requestid. It keeps a list cached for one cutoff from serving a later one.
        fixed = {"format": "json", "formatversion": 2, "maxlag": _MAX_LAG_SECONDS, "requestid": day}
        url = f"{self.service.base_url}?{urlencode({'action': 'query', **parameters, **fixed})}"
        return send(self.service, Message(self.kind, url, day, pace=PACE))
