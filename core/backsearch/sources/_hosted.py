"""The hosted BackSearch service: what goes into its requests, and what each of its replies means."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any, Literal

from pydantic import SecretStr
from pydantic_core import from_json, to_json

from backsearch._block.failing import warn
from backsearch._errors import (
    AuthenticationError,
    BackSearchWarning,
    BalanceExhaustedError,
    ConfigurationError,
    InvalidRequestError,
    PageUnavailableError,
    RecoverableError,
)
from backsearch._evidence import Answer
from backsearch._http import Message, Response, Retry, Send, Service
from backsearch._legacy.files import was_begun_by_0_2
from backsearch._support.domains import web_url_problem
from backsearch._support.json import parse_json
from backsearch._support.options import (
    ARCHIVE_VARIABLE,
    CONTACT_VARIABLE,
    KEY_VARIABLE,
    SOURCE_VARIABLE,
    URL_VARIABLE,
    Dollars,
    from_environment,
    parse_dollars,
    read_base_url,
    read_choice,
    read_text,
)
from backsearch.sources._source import (
    Document,
    FetchRequest,
    Hits,
    HttpSource,
    SearchRequest,
    capture_time_of,
    excerpt_fields,
    flaw_in_page,
    flaw_in_result,
)

_DEFAULT_BASE_URL = "https://search.openreward.ai"
_COVERAGE_AT_LAUNCH = date(2025, 12, 1), date(2026, 7, 31)

_REFUSED, _NO_CAPTURE = 400, 404
_UNDATED_REDIRECT = 302
"""The status under which such a reply is cached, without its target."""
_REFUSALS_THAT_NEED_A_CHECK = 3
PLAIN_QUERY = "world news"
_PLAIN = {"query": PLAIN_QUERY, "url": "https://example.com/", "prompt": "What is this page about?"}
# What web frameworks and gateways say of a path that they do not have.
_UNKNOWN_ROUTE = re.compile(
    r"^(?:404:? )?Not Found\.?$|(?i:\b(?:route|endpoint|handler|cannot post)\b|/fetch\b)"
)
_ABOUT_A_CAPTURE = re.compile(
    r"captur|archiv|crawl|snapshot|as.of|corpus|\b(?:document|article)s?\b", re.IGNORECASE
)


class Hosted(HttpSource):
    """The hosted BackSearch news archive, or a `backsearch serve`.

        client = BackSearchClient(source=Hosted(api_key="or_..."), cache="evidence.db")

    Args:
        api_key: The service's key. Default: `OPENREWARD_API_KEY`. An offline client needs none.
        base_url: Where the service is. Default: `OPENREWARD_SEARCH_URL`, or else the vendor's address.
        corpus: The corpora to search, or `"service-default"`. Default: `["cc_news"]`.
        mode: How to rank: by meaning and words together, by meaning, or by words.
        search_price: Dollars for a search.
        fetch_price: Dollars for a fetch.
    """

    name = "hosted"
    description = "a news archive"
    filters_by = "day"

    def __init__(
        self,
        *,
        api_key: str | SecretStr | None = None,
        base_url: str | None = None,
        corpus: Sequence[str] | None = None,
        mode: Literal["hybrid", "dense", "bm25"] = "hybrid",
        search_price: Dollars = "0.01",
        fetch_price: Dollars = "0.002",
    ) -> None:
        self._mode = read_choice(mode, "mode", ("hybrid", "dense", "bm25"))
        self._corpora = _read_corpora(corpus, mode)
        self._search_price = parse_dollars(search_price, "search_price")
        self._fetch_price = parse_dollars(fetch_price, "fetch_price")
        url = read_base_url(base_url, URL_VARIABLE, _DEFAULT_BASE_URL)
        super().__init__(HostedService(url, api_key, self._plain_search))

    def search(self, request: SearchRequest) -> Hits:
        return self._checked(request.session.send(self._service, self._search_message(request)))

    async def asearch(self, request: SearchRequest) -> Hits:
        return self._checked(await request.session.asend(self._service, self._search_message(request)))

    def fetch(self, request: FetchRequest) -> Document | None:
        if web_url_problem(request.url):
            return None
        summarised = self._asks_for_summary(request)
        page = request.session.send(self._service, self._fetch_message(request, summarised))
        return _page_of(page, None if summarised else request.prompt)

    async def afetch(self, request: FetchRequest) -> Document | None:
        if web_url_problem(request.url):
            return None
        summarised = self._asks_for_summary(request)
        page = await request.session.asend(self._service, self._fetch_message(request, summarised))
        return _page_of(page, None if summarised else request.prompt)

    def coverage(self) -> tuple[date, date]:
        """The vendor's span at launch. A `backsearch serve` states its own in each search reply."""
        return _COVERAGE_AT_LAUNCH

    def _search_message(self, request: SearchRequest) -> Message:
        # The service takes one domain list. The client enforces both.
        blocked = () if request.allowed_domains else request.blocked_domains
        query = read_text(request.query, "query", shortest=2)
        return self._search_for(request.cutoff.date, query, request.k, request.allowed_domains, blocked)

    def _plain_search(self, day: date) -> Message:
        """A search that a working service has no reason to refuse."""
        return self._search_for(day, PLAIN_QUERY, 1, (), ())

    def _search_for(
        self, day: date, query: str, k: int, allowed: Sequence[str], blocked: Sequence[str]
    ) -> Message:
        body = _to_body(
            day,
            query=query,
            k=k,
            mode=self._mode,
            corpus=self._corpora,
            allowed_domains=allowed,
            blocked_domains=blocked,
        )
        return Message("search", f"{self.location}/search", day, body, self._search_price)

    def _asks_for_summary(self, request: FetchRequest) -> bool:
        """Release 0.2 always asked, so a replay of one of its runs must show the summary that it got."""
        if request.prompt is None or request.allow_summaries:
            return request.prompt is not None
        file = request.session.replayed_file
        return bool(file and was_begun_by_0_2(file) and file.get(self._fetch_message(request, True).key))

    def _fetch_message(self, request: FetchRequest, summarised: bool) -> Message:
        day = request.cutoff.date
        body = _to_body(day, url=request.url, prompt=summarised and request.prompt, summarize=summarised)
        return Message("fetch", f"{self.location}/fetch", day, body, self._fetch_price, page_url=request.url)

    def _checked(self, value: object) -> Hits:
        result = _result_of(value)
        assert result is not None  # only a fetch can end in "no capture"
        found = {str(corpus) for hit in result["hits"] if (corpus := hit.get("corpus"))}
        if self._corpora and (others := found.difference(self._corpora)):
            warn(
                BackSearchWarning(
                    f"Hits came from {', '.join(sorted(others))}, but corpus={list(self._corpora)} was asked "
                    "for. The service ignores a name it does not know, and names are case-sensitive."
                )
            )
        return {**result, "note": None}  # the service's own words, which have no date, never reach a model


def _to_body(day: date, **fields: object) -> bytes:
    """Cache keys are made from these bytes, so their order and spelling must not change."""
    fields["as_of"] = day.isoformat()
    return to_json({name: value for name, value in sorted(fields.items()) if value})


def _read_corpora(given: Sequence[str] | None, mode: str) -> tuple[str, ...]:
    """The corpora to name in a search. With none, the service chooses."""
    if given is None:
        return () if mode == "bm25" else ("cc_news",)
    if given == "service-default":
        return ()
    names = [given] if isinstance(given, str) else given
    if (
        not names
        or not isinstance(names, Sequence)
        or not all(name and isinstance(name, str) for name in names)
    ):
        raise ConfigurationError('corpus must be a list of names, such as ["cc_news"], or "service-default".')
    if mode == "bm25":
        raise ConfigurationError(
            'With mode="bm25" the service finds nothing in a named corpus. Leave corpus out.'
        )
    return tuple(dict.fromkeys(names))


class HostedService(Service):
    def __init__(
        self, base_url: str, api_key: str | SecretStr | None, plain_search: Callable[[date], Message]
    ) -> None:
        super().__init__(base_url)
        self._key = _read_key(api_key)
        self._key_is_from_environment = self._key is None or self._key.get_secret_value() == from_environment(
            KEY_VARIABLE
        )
        self._plain_search = plain_search
        self._fields_answered: set[frozenset[str]] = set()
        self._refused_in_a_row = {"search": 0, "fetch": 0}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_key": None} if self._key_is_from_environment else vars(self)

    def headers(self) -> Mapping[str, str]:
        self._key = self._key or _read_key(None)
        if self._key is None:
            raise ConfigurationError(
                f"There is nothing to search, since the hosted service needs a key: pass api_key=, or set "
                f"{KEY_VARIABLE} in this process. For Wikipedia as it was, which is free, set "
                f"{SOURCE_VARIABLE}=wikipedia and {CONTACT_VARIABLE} to your email address (or pass --source "
                f"wikipedia --contact ADDRESS). For an archive of your own, set {ARCHIVE_VARIABLE} or pass "
                "archive=. To try it out on fiction, use BackSearchClient(archive=sample_archive()), or "
                "--sample on the command line."
            )
        return {
            "x-api-key": self._key.get_secret_value(),
            "content-type": "application/json",
            "user-agent": "backsearch",
        }

    def without_secrets(self, text: str) -> str:
        return text.replace(self._key.get_secret_value(), "***") if self._key else text

    def accept(self, message: Message, response: Response) -> Answer:
        if response.too_large:
            return super().accept(message, response)
        is_no_capture = (
            response.status == _NO_CAPTURE and message.kind == "fetch" and _means_no_capture(response.content)
        )
        if response.status == _REFUSED or (
            is_no_capture and "html" not in response.headers.get("content-type", "")
        ):
            return Answer(response.status or 0, (self.facts(response)["detail"] or "").encode())
        if response.status == 200 and message.kind == "fetch" and b'"redirect"' in response.content:
            page = parse_json(response.content)
            if isinstance(page, dict) and page.get("redirect") and not capture_time_of(page):
                return Answer(_UNDATED_REDIRECT)
        return super().accept(message, response)

    def error_for(self, response: Response) -> Exception:
        status, facts = response.status or 0, self.facts(response)
        if status in (401, 403):
            return AuthenticationError(
                f"The service refused the API key. Check {KEY_VARIABLE} or api_key=.", **facts
            )
        if status == 402:
            return BalanceExhaustedError("The prepaid balance is used up. Top up at openreward.ai.", **facts)
        if status == 409:
            return ConfigurationError(
                "The server's archive is empty, damaged or still being filled. Its log has the cause.",
                **facts,
            )
        redirect = ", a redirect, which is never followed with the key" if 300 <= status < 400 else ""
        return ConfigurationError(
            f"The server answered {status}{redirect}. "
            f"Check that base_url (or {URL_VARIABLE}) is the service's.",
            **facts,
        )

    def decode(self, message: Message, answer: Answer) -> Any:
        """The reply's body, `None` for "no capture", or the recoverable error to raise."""
        if answer.status != 200:
            return _meaning_of_status(message, answer)
        body = parse_json(answer.content)
        if isinstance(body, dict) and body.get("degraded"):
            raise Retry("a degraded reply, with part of the archive unsearched")
        for document in _documents_in(message, body):
            document["crawl_date"] = capture_time_of(document)  # read here, once for all later checks
        if flaw := flaw_in_result(body) if message.kind == "search" else flaw_in_page(body):
            raise Retry(flaw)
        return body

    def recall(self, message: Message, answer: Answer, *, offline: bool) -> Any:
        if offline and answer.status == 200:
            return _replayed(message, parse_json(answer.content))
        # A refusal may have been the service's fault, and asking again is free. Older files also hold
        # other servers' 404s. An offline client replays them all, since that is what the run saw.
        if (
            offline
            or answer.status == 200
            or (answer.status == _NO_CAPTURE and _means_no_capture(answer.content))
        ):
            return self.decode(message, answer)
        raise Retry("a cached failure")

    async def verify(self, message: Message, answer: Answer, send: Send) -> None:
        """A refusal is the query's or URL's fault only if the service takes others with the same fields."""
        if answer.status != _REFUSED:
            self._note_answered(message)
            return
        self._refused_in_a_row[message.kind] += 1
        is_suspect = self._refused_in_a_row[message.kind] >= _REFUSALS_THAT_NEED_A_CHECK
        if is_suspect or _fields_of(message) not in self._fields_answered:
            is_first_fetch = message.kind == "fetch" and not self._fields_answered
            check = self._plain_search(message.day) if is_first_fetch else _made_plain(message)
            checked = answer if check.key == message.key else await send(check)
            if checked.status == _REFUSED:
                self._fields_answered.discard(_fields_of(check))
                raise _refuses_everything(check, checked)
            self._note_answered(check)

    def _note_answered(self, message: Message) -> None:
        self._fields_answered.add(_fields_of(message))
        self._refused_in_a_row[message.kind] = 0

    def is_leak(self, message: Message, value: Any) -> bool:
        captures = [document["crawl_date"] for document in _documents_in(message, value)]
        return any(captured.date() > message.day for captured in captures if captured)


def _documents_in(message: Message, body: object) -> list[dict[str, Any]]:
    documents = body.get("hits") if isinstance(body, dict) and message.kind == "search" else [body]
    return [each for each in documents if isinstance(each, dict)] if isinstance(documents, list) else []


def _result_of(value: object) -> dict[str, Any] | None:
    """What `decode` gave, unless it is an error to raise."""
    if isinstance(value, RecoverableError):
        raise value
    return value if isinstance(value, dict) else None


def _page_of(value: object, prompt: str | None) -> Document | None:
    """The page, with the passages that match the prompt in place of any summary that the service added."""
    page = _result_of(value)
    if page is None or prompt is None:
        return page
    text = page.get("text")
    return {**page, **excerpt_fields(text if isinstance(text, str) else "", prompt)}


def _meaning_of_status(message: Message, answer: Answer) -> RecoverableError | None:
    if answer.status == _NO_CAPTURE:
        return None
    if answer.status == _UNDATED_REDIRECT:
        return PageUnavailableError(
            "This page redirects, and the archive does not say since when. Use another result.", status=200
        )
    advice = "query. Use plain words, without brackets or operators"
    if message.kind == "fetch":
        advice = "request. Use a URL exactly as a search returned it"
    detail = answer.content.decode(errors="replace") or None
    return InvalidRequestError(f"The service could not read the {advice}.", status=_REFUSED, detail=detail)


def _replayed(message: Message, body: Any) -> Any:
    """A reply as the run that recorded it took it. Release 0.1.0 cached some that are now failures."""
    if message.kind == "fetch":
        return None if flaw_in_page(body) else body
    if flaw_in_result(body):
        return {"hits": [hit for hit in body["hits"] if capture_time_of(hit)], "mode": body.get("mode")}
    return body


def _means_no_capture(content: bytes) -> bool:
    """Whether a 404's body is the service's own: empty, or in its envelope and not about the route."""
    if not content.strip():
        return True
    body = parse_json(content)
    if not isinstance(body, dict):
        return False
    text = re.sub(r"https?://\S+", "", str(body.get("message") or body.get("detail") or ""))
    if _ABOUT_A_CAPTURE.search(text) and not re.search(r"/fetch\b", text):
        return body.get("result") is False or "detail" in body
    return body.get("result") is False and not _UNKNOWN_ROUTE.search(text)


def _fields_of(message: Message) -> frozenset[str]:
    return frozenset(from_json(message.body))


def _made_plain(message: Message) -> Message:
    """The same request, with words and a URL that a working service has no reason to refuse."""
    fields = {name: _PLAIN.get(name, value) for name, value in from_json(message.body).items()}
    return Message(message.kind, message.url, message.day, to_json(fields), message.price)


def _refuses_everything(check: Message, answer: Answer) -> ConfigurationError:
    return ConfigurationError(
        f"The server refused even a plain {check.kind} with a 400, so the fault is not in one request. Check "
        "base_url, corpus, mode, k and the domain lists. The error's detail has the server's reason.",
        status=_REFUSED,
        detail=answer.content.decode(errors="replace") or None,
    )


def _read_key(given: str | SecretStr | None) -> SecretStr | None:
    key = given.get_secret_value() if isinstance(given, SecretStr) else given
    if key is None and (key := from_environment(KEY_VARIABLE)) is None:
        return None
    if not isinstance(key, str) or not re.fullmatch(r"[!-~]+", key.strip()):
        raise ConfigurationError(
            "The API key is empty, or holds a space or a stray character. Copy it again."
        )
    return SecretStr(key.strip())
