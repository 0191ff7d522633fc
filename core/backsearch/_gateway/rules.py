"""Whether a request may be sent from inside a block, and what is learnt from its reply."""

import re
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass
from urllib.parse import urlsplit

from backsearch._block import (
    Block,
    calling_frame,
    enclosing_blocks,
    fail_block,
    holds_later_history,
    holds_real_date,
    note_ids,
    note_reply,
    open_call,
    raise_if_failed,
    raise_if_unanswered,
    report_host,
    report_leak,
    report_tool_call,
    running_calls,
)
from backsearch._cutoff import real_now
from backsearch._errors import FatalError, LeakWarning
from backsearch._gateway.protocols import (
    ModelReply,
    ModelRequest,
    may_be_model,
    parse_json,
    read_model_request,
)
from backsearch._gateway.recording import Recording
from backsearch._support.domains import host_of


@dataclass(frozen=True)
class _Chore:
    """A kind of request that tells the model nothing. Each field is a pattern that must match whole."""

    method: str = ".*"
    host: str = ".*"
    path: str = ".*"
    caller: str = ".*"
    """The package or module that makes the request, or one inside it."""


_HOUSEKEEPING = (
    # Token counts, moderation and lists of models.
    _Chore(
        "POST",
        path=r".*(/count[-_]tokens|:countTokens|:computeTokens|/input_tokens|/(de)?tokenize|/moderations)",
    ),
    _Chore("GET", path=r".*/(v\d\w*|openai)/models(/[^/]+)?/?|/(foundation-models|inference-profiles)(/.*)?"),
    _Chore(path=r".*/api/(tags|show|ps|version)", caller="ollama|litellm"),
    # MCP's own stream and goodbye. Its messages are judged by their method.
    _Chore("GET|DELETE", caller="mcp"),
    # Downloads of models, tokenizers and price lists.
    _Chore("GET|HEAD", caller="tiktoken|nltk|genai_prices|litellm.litellm_core_utils"),
    _Chore(
        "GET|HEAD", path=r"(?!(/api)?/(datasets|spaces|papers|daily_papers)\b).*", caller="huggingface_hub"
    ),
    _Chore("GET|HEAD", r"openaipublic\.blob\.core\.windows\.net|chroma-onnx-models\.s3\.amazonaws\.com"),
    _Chore(
        "GET", r"raw\.githubusercontent\.com", r"/(BerriAI/litellm|nltk/nltk_data|pydantic/genai-prices)/.*"
    ),
    # Signing in to a cloud.
    _Chore(host=r"(oauth2|sts|iamcredentials)\.googleapis\.com|login\.microsoftonline\.\w+"),
    _Chore(host=r"(sts|oidc|portal\.sso)(\.[a-z0-9-]+)?\.amazonaws\.com"),
    _Chore(host=r"metadata\.google\.internal|169\.254\.169\.254|169\.254\.170\.23?"),
    _Chore(caller="azure.identity|msal|google.auth.compute_engine"),
    # Tracing.
    _Chore(caller="langsmith|opentelemetry|langfuse|logfire|agents.tracing|mlflow.tracing|phoenix|weave"),
    _Chore(caller="agentops|braintrust|ddtrace|sentry_sdk|posthog|chromadb.telemetry"),
)
_MCP_HOUSEKEEPING = re.compile(r"initialize|ping|server/discover|logging/setLevel|notifications/.*|.*/list")

_PROVIDER_ADVICE = (
    "The model's provider runs it, so it cannot be pinned. Remove it, or list that name in "
    "as_of(allowed_tools=...) if it cannot read today's web."
)
_LATER_HISTORY = (
    "A request to a model holds an answer or a reply that was made at a later cutoff than {}, so it may tell "
    "of the future. Start a new thread, memory, chat engine, node cache or model cache for each date, or go "
    "through the dates in ascending order."
)
_REAL_DATE = (
    "A prompt holds today's real date, so the agent has probably read the clock. Give it the cutoff instead, "
    "from current_as_of() or run.instructions. If the date belongs there, pass allow_real_date=True."
)
_RECENT_DAYS = 2


class Unreachable(Exception):
    """The host is to seem down. Each hook raises its own library's connection error in this one's place."""


def is_housekeeping(method: str, host: str, path: str, caller: str) -> bool:
    """Whether a request is in the table. `caller` is the name of the module that makes it."""
    return any(
        re.fullmatch(chore.method, method)
        and re.fullmatch(chore.host, host)
        and re.fullmatch(chore.path, path)
        and re.fullmatch(rf"({chore.caller})(\..*)?", caller)
        for chore in _HOUSEKEEPING
    )


def needs_body(method: str, url: str) -> bool:
    """Whether the rules may read a request's body. An upload is otherwise left to stream."""
    return may_be_model(method, urlsplit(url).path)


class Exchange:
    """One request from inside a block. Making it applies the rules, and raises if it may not be sent.

    The hook then either hands back `stored`, or sends the request and reports how that goes.

    Args:
        method: The HTTP method, in capitals.
        url: The whole URL.
        body: The body, or as much of it as can be had without using it up.
        can_replay: Whether the hook can hand its library a stored reply.
    """

    def __init__(self, method: str, url: str, body: bytes, *, can_replay: bool = False) -> None:
        self.stored: ModelReply | None = None
        self._call = open_call()
        self._subject = url.partition("?")[0]  # a retry may have a new token or timestamp
        self._model: ModelRequest | None = None
        self._recording: Recording | None = None
        self._chunks: list[bytes] = []
        self._reply: ModelReply | None = None
        blocks = enclosing_blocks()
        try:
            self._judge(blocks[0], method, url, body)
            if self._model is not None:
                self._start_recording(self._model, can_replay)
        except FatalError as error:
            _refuse(error)
            raise

    def _judge(self, block: Block, method: str, url: str, body: bytes) -> None:
        parts, host = urlsplit(url), host_of(url)
        usual_port = 443 if parts.scheme in ("https", "wss") else 80
        port = parts.port or usual_port
        name = f"[{host}]" if ":" in host else host
        name = name if port == usual_port else f"{name}:{port}"
        if any(each.matches(host, port) for each in block.terms.blocked_hosts):
            raise Unreachable(f"{name} is in blocked_hosts")
        if may_be_model(method, parts.path) and (model := read_model_request(url, host, parts.path, body)):
            _check_model_request(block, model)
            self._model = model
        elif self._call is not None and self._call.may_send:
            pass
        elif any(each.matches(host, port) for each in block.terms.allowed_hosts):
            report_host(name, is_allowed=True)
        else:
            caller = frame.f_globals.get("__name__", "") if (frame := calling_frame()) else ""
            if not (is_housekeeping(method, host, parts.path, caller) or _is_vouched_mcp_message(body)):
                report_host(name, is_allowed=False)

    def _start_recording(self, model: ModelRequest, can_replay: bool) -> None:
        # A stream may be read to its end in another thread, or after the block.
        self._context = copy_context()
        recording = Recording(model, can_replay=can_replay)
        self.stored = recording.replay()
        if self.stored is None:
            self._recording = recording
        elif self.stored.status == 0:
            raise Unreachable("the request got no reply when it was recorded")
        else:
            _remember(model, self.stored)

    @property
    def watches_body(self) -> bool:
        """Whether the hook has to report on the reply's body too."""
        return self._recording is not None or self._call is not None

    def begin(self, status: int, content_type: str, decode: Callable[[bytes], bytes] = bytes) -> None:
        """The reply's headers have arrived. `decode` undoes the framing and compression of its body."""
        if self._call is not None:
            self._call.note_request(
                self._subject, f"HTTP {status}" if status == 429 or status >= 500 else None
            )
        self._reply, self._decode = ModelReply(status, content_type, b""), decode

    def add(self, chunk: bytes) -> None:
        if self._recording is not None:
            self._chunks.append(bytes(chunk))

    def fail(self) -> None:
        """The connection could not be made, broke, or timed out."""
        if self._call is not None:
            self._call.note_request(self._subject, "a broken connection")
        self.end(reached_end=False)

    def end(self, *, reached_end: bool) -> None:
        """No more of the body will be read. Only the first call counts."""
        recording, self._recording = self._recording, None
        if recording is None or self._model is None:
            return
        if (reply := self._reply) is not None:
            reply.content, reply.reached_end = self._decode(b"".join(self._chunks)), reached_end
            self._context.run(_remember, self._model, reply)
        try:
            self._context.run(recording.finish, reply)
        except FatalError as error:
            self._context.run(_refuse, error)
            raise


def _check_model_request(block: Block, request: ModelRequest) -> None:
    raise_if_failed()
    for name in request.searches():
        report_tool_call(name, "tool", "unpinned", "", advice=_PROVIDER_ADVICE)
    if not request.writes_text:
        return
    raise_if_unanswered()
    shown, cutoff = request.conversation, block.terms.cutoff
    if holds_later_history(shown.text, shown.ids, cutoff.instant):
        report_leak(_LATER_HISTORY.format(cutoff), LeakWarning)
    # A replay's prompts were checked on the day that they were recorded.
    is_checked = not (block.terms.allow_real_date or block.terms.offline)
    if is_checked and (real_now().date() - cutoff.date).days > _RECENT_DAYS and holds_real_date(shown.given):
        report_leak(_REAL_DATE, LeakWarning)


def _is_vouched_mcp_message(body: bytes) -> bool:
    """An MCP session sends from a task of its own, which is outside the call of the tool that it serves."""
    message = parse_json(body) if b'"jsonrpc"' in body else None
    if not isinstance(message, dict):
        return False
    method, parameters = message.get("method"), message.get("params")
    if method == "tools/call" and isinstance(parameters, dict):
        # A client may put the server's name before a tool's.
        return any(call.name.endswith(str(parameters.get("name"))) for call in running_calls())
    return method is None or _MCP_HOUSEKEEPING.fullmatch(str(method)) is not None


def _remember(request: ModelRequest, reply: ModelReply) -> None:
    if not request.writes_text or reply.status != 200:
        return
    texts, ids = reply.texts_and_ids()
    shown = request.conversation
    note_ids(set(ids).difference(shown.ids))
    if request.thread is not None:
        note_ids([request.thread], accumulates=True)
    for text in texts:
        note_reply(text, shown.text)


def _refuse(error: FatalError) -> None:
    """Fail the block, which then raises this error in place of whatever an SDK makes of it."""
    fail_block(error)
    for block in enclosing_blocks():
        block.has_refused_request = True
