"""Whether a request may be sent from inside a block, and what is learnt from its reply."""

import re
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass
from urllib.parse import urlsplit

from backsearch._block.block import Block, enclosing_blocks
from backsearch._block.calls import (
    calling_frame,
    open_call,
    report_host,
    running_calls,
)
from backsearch._block.failing import fail_block
from backsearch._errors import FatalError
from backsearch._gateway.models import check_model_reply, check_model_request
from backsearch._gateway.protocols import (
    ModelReply,
    ModelRequest,
    may_be_model,
    read_model_request,
)
from backsearch._gateway.recording import Recording
from backsearch._support.domains import host_of
from backsearch._support.json import parse_json


@dataclass(frozen=True)
class ExemptRequest:
    """A kind of request that tells the model nothing. Each field is a pattern that must match whole."""

    method: str = ".*"
    host: str = ".*"
    path: str = ".*"
    caller: str = ".*"
    """The package or module that makes the request, or one inside it."""


_HOUSEKEEPING = (
    # Token counts, moderation and lists of models.
    ExemptRequest(
        "POST",
        path=r".*(/count[-_]tokens|:countTokens|:computeTokens|/input_tokens|/(de)?tokenize|/moderations)",
    ),
    ExemptRequest(
        "GET", path=r".*/(v\d\w*|openai)/models(/[^/]+)?/?|/(foundation-models|inference-profiles)(/.*)?"
    ),
    ExemptRequest(path=r".*/api/(tags|show|ps|version)", caller="ollama|litellm"),
    # MCP's own stream and goodbye. Its messages are judged by their method.
    ExemptRequest("GET|DELETE", caller="mcp"),
    # Downloads of models, tokenizers and price lists.
    ExemptRequest("GET|HEAD", caller="tiktoken|nltk|genai_prices|litellm.litellm_core_utils"),
    ExemptRequest(
        "GET|HEAD", path=r"(?!(/api)?/(datasets|spaces|papers|daily_papers)\b).*", caller="huggingface_hub"
    ),
    ExemptRequest(
        "GET|HEAD", r"openaipublic\.blob\.core\.windows\.net|chroma-onnx-models\.s3\.amazonaws\.com"
    ),
    ExemptRequest(
        "GET", r"raw\.githubusercontent\.com", r"/(BerriAI/litellm|nltk/nltk_data|pydantic/genai-prices)/.*"
    ),
    # Signing in to a cloud.
    ExemptRequest(host=r"(oauth2|sts|iamcredentials)\.googleapis\.com|login\.microsoftonline\.\w+"),
    ExemptRequest(host=r"(sts|oidc|portal\.sso)(\.[a-z0-9-]+)?\.amazonaws\.com"),
    ExemptRequest(host=r"metadata\.google\.internal|169\.254\.169\.254|169\.254\.170\.23?"),
    ExemptRequest(caller="azure.identity|msal|google.auth.compute_engine"),
    # Tracing.
    ExemptRequest(
        caller="langsmith|opentelemetry|langfuse|logfire|agents.tracing|mlflow.tracing|phoenix|weave"
    ),
    ExemptRequest(caller="agentops|braintrust|ddtrace|sentry_sdk|posthog|chromadb.telemetry"),
)
_MCP_HOUSEKEEPING = re.compile(r"initialize|ping|server/discover|logging/setLevel|notifications/.*|.*/list")


class Unreachable(Exception):
    """The host is to seem down. Each hook raises its own library's connection error in this one's place."""


def is_housekeeping(method: str, host: str, path: str, caller: str) -> bool:
    """Whether a request is in the table. `caller` is the name of the module that makes it."""
    return any(
        re.fullmatch(exempt.method, method)
        and re.fullmatch(exempt.host, host)
        and re.fullmatch(exempt.path, path)
        and re.fullmatch(rf"({exempt.caller})(\..*)?", caller)
        for exempt in _HOUSEKEEPING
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
        if any(each.matches(host, port) for each in block.settings.blocked_hosts):
            raise Unreachable(f"{name} is in blocked_hosts")
        if may_be_model(method, parts.path) and (model := read_model_request(url, host, parts.path, body)):
            check_model_request(block, model)
            self._model = model
        elif self._call is not None and self._call.may_send:
            pass
        elif any(each.matches(host, port) for each in block.settings.allowed_hosts):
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
            check_model_reply(model, self.stored)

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
            self._context.run(check_model_reply, self._model, reply)
        try:
            self._context.run(recording.finish, reply)
        except FatalError as error:
            self._context.run(_refuse, error)
            raise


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


def _refuse(error: FatalError) -> None:
    """Fail the block, which then raises this error in place of whatever an SDK makes of it."""
    fail_block(error)
    for block in enclosing_blocks():
        block.has_refused_request = True
