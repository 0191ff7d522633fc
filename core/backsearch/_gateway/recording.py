"""Counting, recording and replaying each request to a model. What was really sent is its key."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from backsearch._block.block import current_block
from backsearch._block.failing import warn
from backsearch._block.records import record_model
from backsearch._errors import BackSearchWarning, CacheMissError
from backsearch._gateway.protocols import ModelReply, ModelRequest, Protocol
from backsearch._replay import ReplayEntry, ReplayStore, canonical_conversation, to_key
from backsearch._replay.usage import count_reply, note_request, open_watches
from backsearch._support.options import CACHE_VARIABLE
from backsearch._support.secrets import HIDDEN, is_secret_name, scrub

# The status of a stored request whose connection failed, timed out or was cancelled.
_NO_REPLY = 0

# This only helps the provider to find its own prompt cache, and some clients make a new one for each run.
_ROUTING_FIELDS = ("prompt_cache_key",)
_CONVERSATION_FIELDS = ("messages", "contents", "input")
_REFUSED_KEY = b'{"error": {"message": "The key was refused when this request was recorded."}}'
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


class Recording:
    """One request to a model that has passed the rules. Each method runs in the context of its caller.

    Args:
        request: The request.
        can_replay: Whether its HTTP library can be handed a stored reply.
    """

    def __init__(self, request: ModelRequest, *, can_replay: bool) -> None:
        self._request = request
        self._entry: ReplayEntry | None = None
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
        elif store.offline or not any(watch.is_cache for watch in open_watches()):
            store.report_bypass(
                f"The client of the model {self._name!r} uses neither httpx nor aiohttp. Wrap the model in "
                "ModelCache or CachedLLM, or use a client that does."
            )

    def replay(self) -> ModelReply | None:
        """The stored reply, or `None` if the request is to be sent."""
        if self._entry is None or (stored := self._entry.get()) is None:
            return None
        content = stored["body"].encode(errors="surrogateescape")
        reply = ModelReply(stored["status"], stored["content_type"], content, stored["reached_end"])
        if reply.status == 200:
            self._record_names(reply.fields)
        return reply

    def finish(self, reply: ModelReply | None) -> None:
        """Called once for a request that was sent, when its reply has been read. `None` if none came."""
        reply = reply or ModelReply(_NO_REPLY, "", b"", reached_end=False)
        whole = reply.fields if reply.status == 200 else {}
        if reply.status == 200:
            # A stream that broke off or was abandoned has been billed, for an amount that nobody reported.
            usage = whole if reply.is_whole else {}
            readers = _USAGE_READERS[self._request.protocol]
            count_reply(usage, readers, self._record_names(whole), self._request.url)
        if self._entry is not None:
            self._store(self._entry, reply, is_answer=reply.is_answer)

    def _record_names(self, whole: Mapping[str, Any]) -> list[str]:
        """The model's name as the reply gives it, which may have a date, and as it was asked for."""
        given = whole.get("model") or whole.get("modelVersion")
        names = [name for name in (given, self._request.model) if name and isinstance(name, str)]
        if self._request.writes_text:
            for name in reversed(names or [self._name]):
                record_model(name)
        return names

    def _store(self, entry: ReplayEntry, reply: ModelReply, *, is_answer: bool) -> None:
        # An error may quote the key that it was sent.
        body = (_REFUSED_KEY if reply.status in (401, 403) else reply.content).decode(
            errors="surrogateescape"
        )
        if reply.status != 200:
            body = _KEY_SHAPED.sub(HIDDEN, scrub(body, _split_url(self._request.url)[1]))
        stored = {
            "status": reply.status,
            "content_type": reply.content_type,
            "body": body,
            "reached_end": reply.is_whole,
        }
        if entry.put(stored, provisional=not is_answer) != stored and self._request.writes_text:
            warn(
                BackSearchWarning(
                    f"Another block sent the model {self._name!r} the same request at the same time, and "
                    "only its reply was recorded. Give each block its own sample=, or run this one again."
                )
            )


def provider_searches(model: str, options: Mapping[str, Any]) -> list[str]:
    """What a call with these options would let its provider search with, if it were sent."""
    tools = [each for each in options.get("tools") or () if isinstance(each, dict)]
    # A framework may still have a function in a spelling of its own, with a name but no type.
    fields = {**options, "tools": [each for each in tools if "type" in each or "name" not in each]}
    return ModelRequest("", "", b"", fields, "other", "chat", model).searches()


def _key_of(request: ModelRequest) -> dict[str, Any]:
    """The URL and body, less credentials and the ids that a client made up."""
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
    """The URL without its password and keys, and those."""
    parts = urlsplit(url)
    query = parse_qsl(parts.query, keep_blank_values=True)
    user, _, host = parts.netloc.rpartition("@")
    public = parts._replace(
        netloc=host, query=urlencode([each for each in query if not is_secret_name(each[0])])
    )
    return public.geturl(), [*user.split(":"), *(value for name, value in query if is_secret_name(name))]
