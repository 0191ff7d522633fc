"""Reading requests to models, and their replies, in each provider's protocol."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from backsearch._gateway.conversation import ID_KEYS, NOT_PROSE, Conversation, objects_in
from backsearch._gateway.searches import ProviderAccess
from backsearch._support.json import parse_json

Protocol = Literal["openai", "responses", "anthropic", "gemini", "bedrock", "ollama", "other"]
Job = Literal["chat", "completion", "embedding", "reranking", "storage"]

# The end of the path, the fields that the body must have (`a|b` is either), the protocol and the job.
# A model is known by these on any host. The first match counts.
_ENDPOINTS: tuple[tuple[str, str, Protocol, Job], ...] = (
    (r"/chat/completions", "messages", "openai", "chat"),
    (r"/completions?", "prompt", "openai", "completion"),
    (r"/responses(/compact)?", "model|prompt|agent input|previous_response_id|prompt", "responses", "chat"),
    (r"/responses", "model|models|preset|agent_reference input|conversation", "responses", "chat"),
    (r"/messages/batches", "requests", "anthropic", "chat"),
    (r"/batches", "input_file_id completion_window", "openai", "chat"),
    (r":batchGenerateContent", "batch", "gemini", "chat"),
    (r"/messages", "model messages", "anthropic", "chat"),
    (r":(rawPredict|streamRawPredict)", "messages", "anthropic", "chat"),
    (r":(generateContent|streamGenerateContent)", "contents", "gemini", "chat"),
    (r"/interactions", "model|agent input", "gemini", "chat"),
    (r":(embedContent|batchEmbedContents)", "content|requests", "gemini", "embedding"),
    (r"/models/[^/]*embedding[^/]*:predict", "instances", "gemini", "embedding"),
    (r"/model/(arn:.*/)?[^/]*embed[^/]*/invoke", "", "bedrock", "embedding"),
    (r"/model/(arn:.*/)?[^/]*rerank[^/]*/invoke", "", "bedrock", "reranking"),
    # The ARN of a profile or of provisioned throughput does not say what its model does.
    (r"/model/arn:.+/invoke", "texts|input_type|inputImage|singleEmbeddingParams", "bedrock", "embedding"),
    (r"/model/arn:.+/invoke", "query documents", "bedrock", "reranking"),
    (r"/model/.+/converse(-stream)?", "", "bedrock", "chat"),
    (r"/model/.+/invoke(-with-response-stream)?", "messages|prompt|inputText|message", "bedrock", "chat"),
    (r"/api/chat", "model messages", "ollama", "chat"),
    (r"/api/generate", "model", "ollama", "completion"),
    (r"/api/embed(dings)?", "model input|prompt", "ollama", "embedding"),
    (r"/embeddings", "input", "openai", "embedding"),
    (r"/v\d/chat", "model messages|message", "other", "chat"),
    (r"/generate(_stream)?", "inputs parameters", "other", "completion"),
    (r"/(embed|feature-extraction)", "inputs|texts", "other", "embedding"),
    (r"/rerank(ing)?", "query|queries documents|texts|passages|sources", "other", "reranking"),
)
_ANY_ENDPOINT = re.compile(f"(?:{'|'.join(path for path, *_ in _ENDPOINTS)})/?$")
# Only models use these paths. Any other path above could also be a data feed's.
_CERTAIN_ENDPOINT = re.compile(
    r"(/chat/completions|/v1/responses|[gG]enerateContent|/model/.+/converse(-stream)?)$"
)
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):|/model/(.+)/[^/]+$|/deployments/([^/]+)/")
# Where a provider keeps replies, conversations, batches, caches and uploads. They count only on its host.
_STORED_OBJECT = re.compile(
    r"(?:/(?:responses|conversations|batches|files|uploads)/(?=(?:resp|conv|(?:msg)?batch|file|upload)[-_])"
    r"|/v\d\w*/(?:interactions|batches|files)/|/cachedContents/)"
    r"(?P<id>[^/:]+)(?:[/:](?P<part>cancel|complete|content|download|input_items|items|parts|results)(/[^/]+)?)?$"
)
_NEW_STORED_OBJECT = re.compile(r"(/conversations|/cachedContents|(/v\d\w*|/openai)/(files|uploads))$")

_REPLY_TEXT_KEYS = frozenset(
    """content text delta response generation generated_text outputText completion arguments
    partial_json""".split()  # noqa: SIM905
)
# The token counts that genai-prices has no reader for: Ollama's, and those of Bedrock's Titan and Llama.
_INPUT_COUNTS = ("prompt_eval_count", "inputTextTokenCount", "prompt_token_count")
_OUTPUT_COUNTS = ("eval_count", "generation_token_count")
_ASIDE_KEYS = ("args", "arguments", "input", "partial_json", "reasoningContent", "reasoning_details")
_REPLY_ID_KEYS = frozenset(["output_file_id", "error_file_id", "responsesFile", *ID_KEYS])
# A reply that has none of these fields holds no output, whatever its status.
_OUTPUT_FIELDS = frozenset(
    """candidates choices completion content data embedding embeddings generated_text generation generations
    output outputs predictions rankings response results scores steps text""".split()  # noqa: SIM905
)
_PENDING_STATES = ("queued", "validating", "in_progress")
_FAILED_TYPES = ("error", "errored", "expired", "canceled")
_LAST_EVENT = re.compile(
    r"response\.(completed|incomplete)|message_stop|(message|stream)-end|interaction\.completed?"
)
_STOP_REASON_FIELDS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "completionReason")
_NO_STOP_REASON = ("", "null", "FINISH_REASON_UNSPECIFIED")
# The model finished, called a tool, ran out of room or declined. Any other reason is the provider's failure.
_ORDINARY_STOP = re.compile(
    r"(?!.*error).*(stop|eos|end|finish|complete|normal|pause|compaction|tool|function|malformed"
    r"|length|token|context|repetition|refusal|filter|safety|guardrail|sensitive|recitation|prohibited"
    r"|blocklist|spii|language|image)",
    re.I,
)


@dataclass
class ModelRequest:
    """A request to a model, or to its provider's storage. Its headers, with the user's key, are left out."""

    url: str
    host: str
    body: bytes
    fields: dict[str, Any]
    """The parsed body, or its SHA-256 digest if it is not JSON."""
    protocol: Protocol
    job: Job
    model: str
    """The name of the model that it asks for, or an empty string."""
    is_readable: bool = True

    @property
    def writes_text(self) -> bool:
        return self.job in ("chat", "completion")

    @property
    def shows_text(self) -> bool:
        """True if a model that writes text will read it, now or from the provider's storage."""
        return self.writes_text or self.job == "storage"

    @cached_property
    def path(self) -> str:
        return unquote(urlsplit(self.url).path).rstrip("/")

    @cached_property
    def _content(self) -> dict[str, Any]:
        return _read_upload(self.body) if self.job == "storage" and "sha256" in self.fields else self.fields

    @cached_property
    def access(self) -> ProviderAccess:
        return ProviderAccess(self._content, self.model, self.host)

    def searches(self) -> list[str]:
        """Return the name of everything with which the provider could read today's web."""
        return list(dict.fromkeys([*self.access.searches, *self.access.urls])) if self.writes_text else []

    @cached_property
    def conversation(self) -> Conversation:
        return Conversation(self._content)

    @cached_property
    def last_message(self) -> str:
        """A value that is the same for a retry or a fallback, even in another provider's protocol."""
        return f"{self.path} {self.fields}" if self.job == "storage" else self.conversation.last_message

    @cached_property
    def _stored_object(self) -> tuple[str, str] | tuple[None, None]:
        """The id in its path, and the part of that object that it asks for."""
        found = _STORED_OBJECT.search(self.path) if self.job == "storage" else None
        return (found["id"], found["part"] or "") if found else (None, None)

    @property
    def ids(self) -> list[str]:
        """The ids of the earlier replies, tool calls and stored objects that it reads."""
        named = None if self.fields.get("method") == "DELETE" else self._stored_object[0]
        return [*self.conversation.ids, *filter(None, [named])]

    @property
    def downloads(self) -> list[str]:
        """The id of the file whose content it asks for, if any."""
        name, part = self._stored_object
        return [name] if name and part in ("content", "download") else []

    @property
    def thread(self) -> str | None:
        """The id of a conversation that the provider keeps, and that this request adds to."""
        name, part = self._stored_object
        if part == "items" and self.fields["method"] == "POST":
            return name
        named = self.fields.get("conversation") or self.fields.get("conversation_id")
        named = named.get("id") if isinstance(named, dict) else named
        return named if isinstance(named, str) else None


def may_be_model(method: str, path: str) -> bool:
    """Return whether a request may be for a model or its provider's storage, so that its body is needed."""
    path = unquote(path).rstrip("/")
    return _is_for_storage(method, path) or (method == "POST" and _ANY_ENDPOINT.search(path) is not None)


def _is_for_storage(method: str, path: str) -> bool:
    return bool(_STORED_OBJECT.search(path) or (method == "POST" and _NEW_STORED_OBJECT.search(path)))


def read_model_request(
    url: str, host: str, path: str, body: bytes, *, method: str = "POST", is_provider: bool = False
) -> ModelRequest | None:
    """Return the request, or `None` if it is for neither a model nor its provider's storage.

    Args:
        url: The whole URL.
        host: Its host.
        path: Its path.
        body: The whole body, or an empty one if it cannot be had.
        method: The HTTP method, in capitals.
        is_provider: Whether the host is known to serve models.
    """
    fields, path = parse_json(body, keep_surrogates=True), unquote(path).rstrip("/")
    if _is_for_storage(method, path):
        # A file may be JSON too, but it is the user's data and not a set of options.
        is_json = isinstance(fields, dict) and not path.endswith("/files")
        fields = {**(fields if is_json else _digest_of(body)), "method": method}
        return ModelRequest(url, host, body, fields, "other", "storage", "") if is_provider else None
    endpoints = _endpoints_at(path)
    for _, required, protocol, job in endpoints if isinstance(fields, dict) else ():
        if all(fields.keys() & each.split("|") for each in required.split()):
            in_path = _MODEL_IN_PATH.search(path)
            model = (
                fields.get("model") or fields.get("agent") or (in_path and in_path[in_path.lastindex or 0])
            )
            return ModelRequest(url, host, body, fields, protocol, job, str(model or ""))
    is_suspect = fields is None and (is_provider or not _is_form_or_text(body))
    may_write_text = any(job in ("chat", "completion") for *_, job in endpoints)
    if may_write_text and (is_suspect or _CERTAIN_ENDPOINT.search(path)):
        return ModelRequest(url, host, body, _digest_of(body), "other", "chat", "", is_readable=False)
    return None


@lru_cache(maxsize=256)
def _endpoints_at(path: str) -> list[tuple[str, str, Protocol, Job]]:
    return [each for each in _ENDPOINTS if re.search(f"{each[0]}$", path)]


def _is_form_or_text(body: bytes) -> bool:
    """Return whether a body is plainly no model's request. A compressed one, or broken JSON, may be."""
    return body.startswith(b"--") or (_as_text(body) is not None and not body.lstrip().startswith(b"{"))


def _as_text(body: bytes) -> str | None:
    with suppress(UnicodeDecodeError):
        return body.decode()
    return None


def _digest_of(body: bytes) -> dict[str, str]:
    # A multipart body starts with its boundary, which is new in each request.
    boundary = body[:100].partition(b"\r\n")[0] if body.startswith(b"--") else b""
    return {"sha256": sha256(body.replace(boundary, b"") if boundary else body).hexdigest()}


def _read_upload(body: bytes) -> dict[str, Any]:
    """Return what a model could read of an upload: the requests of a batch, or else its text."""
    text = re.sub(r"(?im)^content-disposition:.*", "", _as_text(body) or "")
    lines = objects_in([parse_json(line) for line in text.split("\n") if line.startswith("{")])
    requests = [each for each in lines if {"custom_id", "body"} <= each.keys() or "request" in each]
    return {"requests": requests} if requests else {"file": text}


@dataclass
class ModelReply:
    """As much of a model's reply as its caller read."""

    status: int
    content_type: str
    content: bytes
    """The body, with any compression undone."""
    reached_end: bool = True
    """Whether the body was read to its end. An SDK may stop at a stream's last event: see `is_whole`."""
    is_from_storage: bool = False
    """Whether it comes from a provider's storage, whose replies have any shape and change over time."""
    is_refused: bool = False
    """Whether it shows a search that nobody vouched for."""

    @property
    def is_whole(self) -> bool:
        """True if the caller has read all that the model had to say."""
        if self.reached_end or self._has_done_marker:
            return True
        # In OpenAI's chat protocol, other choices and the token counts may follow a finish reason.
        return self.is_stream and self._has_finished and "choices" not in self.events[-1]

    @property
    def _has_done_marker(self) -> bool:
        return self.content.rstrip().endswith((b"data: [DONE]", b"data:[DONE]"))

    @cached_property
    def _has_finished(self) -> bool:
        """True if a stream says that the model has stopped. One that closes without that was cut short."""
        return (
            self._has_done_marker
            or bool(self._stop_reasons)
            or any(
                _LAST_EVENT.fullmatch(str(event.get("type") or event.get("event_type")))
                or event.get("done") is True  # Ollama
                or event.get("stop") is True  # llama.cpp
                or isinstance(event.get("generated_text"), str)  # Text Generation Inference
                for event in reversed(self.events)
            )
        )

    @cached_property
    def _parts(self) -> list[dict[str, Any]]:
        """The events, and the objects directly inside them that may hold an error or a stop reason."""
        names = ("choices", "candidates", "results", "outputs", "delta", "response", "interaction", "result")
        inner = (event[name] for event in self.events for name in names if name in event)
        return [*self.events, *(part for each in inner for part in objects_in(each))]

    @cached_property
    def _stop_reasons(self) -> list[str]:
        # Only a part's first field counts: vLLM also sends the user's own string as `stop_reason`.
        reasons = (
            next((part[name] for name in _STOP_REASON_FIELDS if name in part), None) for part in self._parts
        )
        return [each for each in reasons if isinstance(each, str) and each not in _NO_STOP_REASON]

    @cached_property
    def is_stream(self) -> bool:
        return any(word in self.content_type for word in ("event-stream", "eventstream", "ndjson")) or (
            len(self.events) > 1 and not self.content.lstrip().startswith(b"[")
        )

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        """The JSON objects in the body: one for a plain reply, and one for each event of a stream."""
        if "amazon.eventstream" in self.content_type:
            return list(_amazon_events(self.content))
        if (whole := parse_json(self.content)) is not None:
            return objects_in(whole)
        return objects_in(
            [parse_json(line.removeprefix(b"data:")) for line in self.content.splitlines() if b"{" in line]
        )

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The top-level fields. A stream gives them, and the parts of its usage, over several events."""
        whole: dict[str, Any] = {}
        for event in self.events:
            # The Responses API, Anthropic and Groq wrap them.
            wrapped = (event.get(name) for name in ("response", "message", "x_groq"))
            for fields in (event, *(each for each in wrapped if isinstance(each, dict))):
                for name, value in fields.items():
                    if name == "usage" and isinstance(value, dict):
                        counts = {kind: count for kind, count in value.items() if count is not None}
                        whole[name] = {**whole.get(name, {}), **counts}
                    elif value and name != "usage":
                        whole[name] = value
        if "usage" not in whole and (read := next(filter(None, map(whole.get, _INPUT_COUNTS)), None)):
            written = next(filter(None, map(whole.get, _OUTPUT_COUNTS)), 0)
            whole["usage"] = {"prompt_tokens": read, "completion_tokens": written}
        return whole

    @property
    def reports_failure(self) -> bool:
        """True if the body tells of a failure, as it may with status 200. Stopping early is no failure."""
        if re.search(rb"(?:\A|\n)event: ?error\b", self.content) or any(
            part.get("error")
            or part.get("type") in _FAILED_TYPES
            or part.get("status_code") in range(400, 600)  # one request of a batch
            or part.get("status") in ("failed", "cancelled")
            for part in self._parts
        ):
            return True
        if not all(map(_ORDINARY_STOP.match, self._stop_reasons)):
            return True
        if not self.reached_end or self.is_from_storage or self._is_pending:
            return False
        return not (self._has_finished if self.is_stream else self._has_output)

    @property
    def _has_output(self) -> bool:
        if self.content.lstrip().startswith(b"["):  # some servers' embeddings and ranks
            return parse_json(self.content) is not None
        fields = self.events[0] if self.events else {}
        return (
            fields.get("status") == "completed"
            or isinstance(fields.get("message"), dict)
            or (fields.get("choices") != [] and any(fields.get(name) is not None for name in _OUTPUT_FIELDS))
        )

    @property
    def _is_pending(self) -> bool:
        """True if the provider has only accepted a batch or a background request, to answer it later."""
        if self.is_stream or len(self.events) != 1:
            return False
        fields = self.events[0]
        state = fields.get("status") or fields.get("processing_status")
        return state in _PENDING_STATES or str(fields.get("name")).startswith("batches/")

    @property
    def is_answer(self) -> bool:
        """True if the reply is settled, so that it may be served to later online runs."""
        is_unsettled = self.is_from_storage or self.is_refused or self._is_pending or self.reports_failure
        return self.status == 200 and self.is_whole and not is_unsettled

    def texts_and_ids(self) -> tuple[list[str], list[str]]:
        """Return what the model wrote, and the ids by which a later request could refer to it."""
        said: list[str] = []
        aside: list[str] = []  # its reasoning and its tool calls
        ids: list[str] = []

        def read(value: Any, key: str, texts: list[str]) -> None:
            if type(value) is dict and value.get("role") not in ("user", "system", "developer"):
                for name, each in value.items():
                    if name not in NOT_PROSE:
                        read(each, name, aside if name in _ASIDE_KEYS or value.get("thought") else texts)
            elif type(value) is list:
                for each in value:
                    read(each, key, texts)
            elif type(value) is str and key in _REPLY_TEXT_KEYS:
                texts.append(value)
            elif type(value) is str and value and texts is said and _is_id(key, value):
                ids.append(value)

        # A stream of the Responses API ends with the whole reply again.
        whole = self.events[-1].get("response") if self.events else None
        is_repeated = isinstance(whole, dict) and whole.get("output")
        read(whole if is_repeated else self.events, "", said)
        if len(self.events) > 1 and not is_repeated and not self._is_batch_result:
            said, aside = ["".join(said)], ["".join(aside)]
        return [*said, *aside], list(dict.fromkeys(ids))

    @property
    def _is_batch_result(self) -> bool:
        return "custom_id" in self.events[0] or "key" in self.events[0]


def _is_id(key: str, value: str) -> bool:
    # Google gives what it stores a name such as `cachedContents/abc`.
    return key in _REPLY_ID_KEYS or (key == "name" and "/" in value)


def _amazon_events(content: bytes) -> Iterator[dict[str, Any]]:
    """Yield Bedrock's events. A frame is two lengths, a checksum, headers, JSON and another checksum."""
    at = 0
    while (length := int.from_bytes(content[at : at + 4])) >= 16:
        payload_start = at + 12 + int.from_bytes(content[at + 4 : at + 8])
        event, headers = parse_json(content[payload_start : at + length - 4]), content[at:payload_start]
        if b":exception-type" in headers or b":error-code" in headers:
            event = {"error": event or True}
        elif isinstance(event, dict) and isinstance(event.get("bytes"), str):
            with suppress(ValueError):  # it wraps the model's own event
                event = parse_json(base64.b64decode(event["bytes"]))
        yield from objects_in(event)
        at += length
