"""Counting, recording and replaying each request to a model. What was really sent is its key."""

import asyncio
import math
import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from backsearch._block.block import current_block
from backsearch._block.failing import warn
from backsearch._block.records import record_model
from backsearch._block.unanswered import is_answer
from backsearch._errors import BackSearchWarning, CacheMissError
from backsearch._evidence import PROVISIONAL, SETTLED
from backsearch._gateway.hosts import Unreachable
from backsearch._gateway.protocols import ModelReply, ModelRequest, Protocol
from backsearch._replay import ReplayEntry, ReplayStore, canonical_conversation, to_key
from backsearch._replay.usage import count_reply, note_request, open_listeners
from backsearch._support.options import CACHE_VARIABLE
from backsearch._support.secrets import HIDDEN, is_secret_name, scrub

# The status of a stored request whose connection failed, timed out or was cancelled.
_NO_REPLY = 0
_KEPT_HEADERS = ("location", "x-should-retry")
_SPARE_SECONDS = 2

# This only helps the provider to find its own prompt cache, and some clients make a new one for each run.
_ROUTING_FIELDS = ("prompt_cache_key",)
_CONVERSATION_FIELDS = ("messages", "contents", "input")
_REFUSED_KEY = b'{"error": {"message": "The key was refused when this request was recorded."}}'
_ERROR_IN_STREAM = re.compile(r'"error"(?!\s*:\s*null).*', re.DOTALL)
_KEY_SHAPED = re.compile(
    r"(?<![^\W_])(?=[a-z]{0,200}\d)(?=\d{0,200}[a-z])[a-z\d]{16,}|\b[a-f\d]{8}(-[a-f\d]{4}){3}-[a-f\d]{12}",
    re.I,
)

# For each protocol, the providers and API flavors in whose spelling genai-prices may find a reply's usage.
_OPENAI = (("openai", "chat"), ("openai", "embeddings"))
_USAGE_READERS: dict[Protocol, tuple[tuple[str, str], ...]] = {
    "openai": _OPENAI,
    "responses": (("openai", "responses"),),
    "anthropic": (("anthropic", "default"),),
    "gemini": (("google", "default"), ("google", "decisions")),
    "bedrock": (("aws", "default"), ("aws", "anthropic"), *_OPENAI),
    "ollama": _OPENAI,
    "other": (("cohere", "default"), ("cohere", "embeddings"), *_OPENAI),
}


class TimedOut(Unreachable):
    """A request timed out when it was recorded. Each hook raises its own library's timeout in its place."""


class Recording:
    """One request to a model that has passed the rules. Each method runs in the context of its caller.

    Args:
        request: The request.
        can_replay: Whether its HTTP library can be handed a stored reply.
    """

    def __init__(self, request: ModelRequest, *, can_replay: bool) -> None:
        self._request = request
        self._entry: ReplayEntry | None = None
        self._stored: dict[str, Any] = {}
        self._is_asked_again = False
        self._started = time.monotonic()
        self._name = request.model or request.host
        if request.writes_text:
            note_request(request.searches())
        store = ReplayStore.for_block()
        if store is None:
            if (block := current_block()) is not None and block.settings.offline:
                raise CacheMissError(
                    f"The run is offline, and has no file to replay the model {self._name!r} from. Give the "
                    f"block cache=, or set {CACHE_VARIABLE}."
                )
        elif can_replay:
            self._entry = store.next_reply(self._name, _key_of(request))
        elif store.offline or not any(listener.is_cache for listener in open_listeners()):
            store.report_bypass(
                f"The client of the model {self._name!r} uses urllib3-future, or streams through curl_cffi. "
                "Wrap the model in ModelCache or CachedLLM, or use another HTTP library."
            )

    def replay(self) -> ModelReply | None:
        """Return the stored reply, or `None` if the request is to be sent. Then wait for the reply's turn."""
        if self._entry is None or (stored := self._entry.look_up()) is None:
            return None
        content = stored["body"].encode(errors="surrogateescape")
        reply = ModelReply(stored["status"], stored["content_type"], content, stored["reached_end"])
        reply.is_from_storage = self._request.job == "storage"
        # Release 0.3.0 took some failures for answers. An online run asks again.
        self._is_asked_again = not self._entry.is_offline and reply.reports_failure
        if self._is_asked_again:
            return None
        self._stored = stored
        if reply.status == 200:
            self._record_names(reply.fields)
        return reply

    @property
    def stored_headers(self) -> dict[str, str]:
        """The headers of the stored reply that tell a client what to do next."""
        return dict(self._stored.get("headers", {}))

    @property
    def timed_out(self) -> bool:
        """Whether the stored reply is missing or cut short because the client's time limit ran out."""
        return bool(self._stored.get("timed_out"))

    def wait_for_turn(self) -> None:
        """Wait until a stored reply may be handed back, so that replies keep their recorded order."""
        if self._entry is not None:
            self._entry.wait_for_turn()

    async def await_turn(self) -> None:
        """The async form of `wait_for_turn`. A request that was cancelled waits to be cancelled again."""
        if self._entry is not None:
            await self._entry.await_turn()
        if (seconds := self._stored.get("cancelled_after")) is not None:
            await asyncio.sleep(seconds + _SPARE_SECONDS)

    def finish(
        self, reply: ModelReply | None, *, headers: Mapping[str, str] = {}, error: BaseException | None = None
    ) -> None:
        """Count and store the outcome of a request that was sent. Call it once, when the reply has been read.

        Args:
            reply: The reply, or `None` if none came.
            headers: The reply's headers.
            error: The exception that ended the request, if one did.
        """
        reply = reply or ModelReply(_NO_REPLY, "", b"", reached_end=False)
        whole = reply.fields if reply.status == 200 else {}
        if reply.status == 200 and self._request.job != "storage":
            # A stream that broke off or was abandoned has been billed, for an amount that nobody reported.
            usage = whole if reply.is_whole else {}
            readers = _USAGE_READERS[self._request.protocol]
            count_reply(usage, readers, self._record_names(whole), self._request.url)
        if self._entry is not None:
            self._store(self._entry, reply, headers, error)

    def _record_names(self, whole: Mapping[str, Any]) -> list[str]:
        """Record and return the model's name as the reply gives it, and as it was asked for."""
        given = whole.get("model") or whole.get("modelVersion")
        names = [name for name in (given, self._request.model) if name and isinstance(name, str)]
        if self._request.writes_text:
            for name in reversed(names or [self._name]):
                record_model(name)
        return names

    def _store(
        self, entry: ReplayEntry, reply: ModelReply, headers: Mapping[str, str], error: BaseException | None
    ) -> None:
        stored: dict[str, Any] = {
            "status": reply.status,
            "content_type": reply.content_type,
            "body": self._body_of(reply),
            "reached_end": reply.is_whole,
        }
        if not reply.is_answer:
            stored["headers"] = {name: scrub(headers[name]) for name in _KEPT_HEADERS if name in headers}
            stored["timed_out"] = any("Timeout" in kind.__name__ for kind in type(error).__mro__)
            if isinstance(error, asyncio.CancelledError) and reply.status == _NO_REPLY:
                stored["cancelled_after"] = math.ceil(time.monotonic() - self._started)
        # A redirect or a stream that its reader left is no answer to reuse, but the next try is no retry.
        is_bad_status = not is_answer(reply.status, from_model=True)
        failed = not reply.is_answer and (is_bad_status or reply.reports_failure or error is not None)
        entry.store(stored, SETTLED if reply.is_answer else PROVISIONAL, failed=failed)
        if entry.has_lost_race and self._request.writes_text and not self._is_asked_again:
            warn(
                BackSearchWarning(
                    f"Another block sent the model {self._name!r} the same request at the same time, and "
                    "a replay cannot tell their replies apart. Give each block its own sample=."
                )
            )

    def _body_of(self, reply: ModelReply) -> str:
        """Return the body to store. An error may quote the key that it was sent, whole or in part."""
        body = (_REFUSED_KEY if reply.status in (401, 403) else reply.content).decode(
            errors="surrogateescape"
        )

        def without_keys(text: str) -> str:
            return _KEY_SHAPED.sub(HIDDEN, scrub(text, _split_url(self._request.url)[1]))

        if reply.status != 200:
            return without_keys(body)
        if not reply.reports_failure:
            return body
        # What a stream said before its error stays as it was.
        return _ERROR_IN_STREAM.sub(lambda error: without_keys(error[0]), body)


def provider_searches(model: str, options: Mapping[str, Any]) -> list[str]:
    """Return what a call with these options would let its provider search with, if it were sent."""
    tools = [each for each in options.get("tools") or () if isinstance(each, dict)]
    # A framework may still have a function in a spelling of its own, with a name but no type.
    fields = {**options, "tools": [each for each in tools if "type" in each or "name" not in each]}
    return ModelRequest("", "", b"", fields, "other", "chat", model).searches()


def _key_of(request: ModelRequest) -> dict[str, Any]:
    """Return the URL and body, less credentials and the ids that a client made up."""
    key: dict[str, Any] = {"url": _split_url(request.url)[0], "body": {}}
    for name, value in request.fields.items():
        if name in _CONVERSATION_FIELDS and request.writes_text and isinstance(value, list):
            if "messages" not in key:
                key["messages"] = canonical_conversation(value)
                continue
        elif name in _ROUTING_FIELDS or (is_secret_name(name) and isinstance(value, str)):
            continue
        key["body"][name] = value if name == "input" else to_key(value)
    return key


def _split_url(url: str) -> tuple[str, list[str]]:
    """Return the URL without its password and keys, and a list of those."""
    parts = urlsplit(url)
    query = parse_qsl(parts.query, keep_blank_values=True)
    user, _, host = parts.netloc.rpartition("@")
    public = parts._replace(
        netloc=host, query=urlencode([each for each in query if not is_secret_name(each[0])])
    )
    return public.geturl(), [*user.split(":"), *(value for name, value in query if is_secret_name(name))]
