"""Whether an HTTP request may be sent from inside a block, and what is learnt from its reply."""

import asyncio
import re
from collections.abc import Callable, Hashable, Mapping
from contextvars import copy_context
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from backsearch._block.block import enclosing_blocks
from backsearch._block.callers import calling_modules
from backsearch._block.calls import VouchedCall, open_call, running_calls
from backsearch._block.failing import refusing
from backsearch._block.unanswered import PendingRequest, is_answer
from backsearch._gateway.hosts import Destination, Unreachable, is_allowed_host, raise_if_blocked, report_host
from backsearch._gateway.housekeeping import is_housekeeping, is_provider_call, is_sign_in, note_model_host
from backsearch._gateway.models import check_model_reply, check_model_request
from backsearch._gateway.protocols import ModelReply, ModelRequest, may_be_model, read_model_request
from backsearch._gateway.recording import Recording, TimedOut
from backsearch._gateway.stand_ins import (
    WEB_ADVICE,
    LocalReply,
    answers_web,
    find_stand_in,
    is_search_client,
    is_search_service,
)
from backsearch._support.domains import host_of
from backsearch._support.json import parse_json
from backsearch._support.secrets import is_credential, remember_credentials

_MCP_HOUSEKEEPING = re.compile(
    r"initialize|ping|server/discover|logging/setLevel|notifications/.*"
    r"|(tools|prompts|resources|resources/templates)/list"
)
_PAGE_ADVICE = (
    "web= serves only the pages that a search in this block has returned. For any other host, wrap the "
    "function that calls it in pin_tool(), or list it in allowed_hosts or blocked_hosts."
)
# A longer body is compared by its hash, since parsing it for credentials would slow an upload.
_LONGEST_PARSED_BODY = 100_000


def needs_body(method: str, url: str) -> bool:
    """Return whether the checks need a request's body. Any other upload is left to stream."""
    return may_be_model(method, urlsplit(url).path) or is_search_service(host_of(url))


class Exchange:
    """One request from inside a block. Creating it applies the rules, and raises if it may not be sent.

    The hook then hands back `local_reply()` if there is one. If not, it sends the request and reports how
    that goes, with `begin`, `add`, and `end`, `fail` or `cancel`.

    Args:
        method: The HTTP method, in capitals.
        url: The whole URL.
        headers: The request's headers.
        body: The body, or as much of it as can be had without using it up.
        can_replay: Whether the hook can hand its library a stored reply.
    """

    def __init__(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, *, can_replay: bool = False
    ) -> None:
        parts = urlsplit(url)
        self._destination = Destination.from_url(url)
        self._call = open_call()
        self._model: ModelRequest | None = None
        self._recording: Recording | None = None
        self._pending: PendingRequest | None = None
        self._chunks: list[bytes] = []
        self._reply: ModelReply | None = None
        self._reply_headers: Mapping[str, str] = {}
        remember_credentials(url, headers)
        with refusing():
            raise_if_blocked(self._destination)
            self._stand_in = find_stand_in(method, url, headers, body)
            if self._stand_in is not None:
                return
            if may_be_model(method, parts.path):
                to = self._destination
                is_provider = is_provider_call(to.host, to.port, calling_modules())
                self._model = read_model_request(
                    url, to.host, parts.path, body, method=method, is_provider=is_provider
                )
            if self._model is not None:
                self._check_model_request(self._model, can_replay)
            else:
                self._check_feed_request(method, parts.path, parts.query, body)

    def _check_model_request(self, model: ModelRequest, can_replay: bool) -> None:
        check_model_request(enclosing_blocks()[0], model)
        # A stream may be read to its end in another thread, or after the block.
        self._context = copy_context()
        self._recording = Recording(model, can_replay=can_replay)
        self._pending = PendingRequest(
            ("model", model.last_message),
            f"A request to the model {model.model or model.host!r}",
            self._call,
            "Run it again later, or have the program retry or fall back to another model.",
        )
        # LlamaIndex returns a stream before its thread has had a reply.
        if not model.fields.get("stream"):
            self._pending.wait()

    def _check_feed_request(self, method: str, path: str, query: str, body: bytes) -> None:
        to, callers, message = self._destination, calling_modules(), _read_mcp_message(body)
        self._call = self._call or _call_served_by(message)
        is_vouched = (self._call is not None and self._call.may_send) or is_allowed_host(to)
        if is_housekeeping(method, to.host, to.port, path, callers) or _is_mcp_housekeeping(message):
            return
        is_signing_in = is_sign_in(method, to.host, path)
        if not is_vouched:
            # yfinance asks for its cookie first, but that is not the host that the user has to deal with.
            is_yahoo = is_signing_in and to.host.endswith(".yahoo.com")
            report_host(
                Destination("yahoo.com", to.port) if is_yahoo else to, "request", self._advice(callers)
            )
        if not is_signing_in:
            self._pending = PendingRequest(
                _identify_request(method, str(to), path, query, body),
                f"A request to {to}",
                self._call,
                f"Run it again later. To do without the host, give the block blocked_hosts=[{str(to)!r}].",
            )
            self._pending.wait()

    def _advice(self, callers: tuple[str, ...]) -> str:
        if answers_web():
            return _PAGE_ADVICE
        is_search = is_search_service(self._destination.host) or is_search_client(callers[-1])
        return WEB_ADVICE if is_search else ""

    # A reply that does not come from the network.

    def local_reply(self) -> LocalReply | None:
        """Return the reply from `web=` or from the evidence file, or `None` if the request is to be sent."""
        with refusing():
            if self._stand_in is not None:
                return self._stand_in.answer()
            if (recording := self._recording) is None or (reply := recording.replay()) is None:
                return None
            recording.wait_for_turn()
            return self._replayed(recording, reply)

    async def alocal_reply(self) -> LocalReply | None:
        """The async form of `local_reply`."""
        with refusing():
            if self._stand_in is not None:
                return await self._stand_in.aanswer()
            if (recording := self._recording) is None or (reply := recording.replay()) is None:
                return None
            try:
                await recording.await_turn()
            except asyncio.CancelledError:
                self._recording = None
                self.cancel()
                raise
            return self._replayed(recording, reply)

    def _replayed(self, recording: Recording, reply: ModelReply) -> LocalReply:
        self._recording = None
        if reply.status == 0:
            self.fail()
            error = TimedOut if recording.timed_out else Unreachable
            raise error("the request got no reply when it was recorded")
        self._note_status(reply.status)
        self._check_model_reply(reply)
        return LocalReply(
            reply.status,
            reply.content_type,
            reply.content,
            reply.is_whole,
            recording.timed_out,
            recording.stored_headers,
        )

    # A reply from the network.

    @property
    def watches_reply(self) -> bool:
        """Whether the hook has to call `begin`, `add` and `end` for the reply."""
        return self._pending is not None

    def begin(
        self,
        status: int,
        content_type: str,
        decode: Callable[[bytes], bytes] = bytes,
        headers: Mapping[str, str] = {},
    ) -> None:
        """Note that the reply's headers have arrived. `decode` undoes its body's framing and compression."""
        self._note_status(status)
        self._reply, self._decode = ModelReply(status, content_type, b""), decode
        self._reply_headers = headers

    def add(self, chunk: bytes) -> None:
        """Note a chunk of the body. Only a model's reply is kept."""
        if self._recording is not None:
            self._chunks.append(bytes(chunk))

    def fail(self, error: Exception | None = None) -> None:
        """Note that the connection could not be made, broke, or timed out."""
        if self._pending is not None:
            self._pending.fail("ended in a broken connection or a timeout")
        self.end(reached_end=False, error=error)

    def cancel(self) -> None:
        """Note that the caller was cancelled while it waited, for example by `asyncio.wait_for`."""
        if self._pending is not None:
            self._pending.cancel()
        self.end(reached_end=False, error=asyncio.CancelledError())

    def end(self, *, reached_end: bool, error: BaseException | None = None) -> None:
        """Note that no more of the body will be read. Only the first call counts."""
        recording, self._recording = self._recording, None
        if recording is not None:
            self._context.run(self._finish_model_call, recording, reached_end, error)

    async def aend(self, *, reached_end: bool) -> None:
        """The async form of `end`. It also spaces out the replies that arrive together."""
        recording = self._recording
        self.end(reached_end=reached_end)
        if recording is not None:
            await recording.await_turn()

    def _finish_model_call(
        self, recording: Recording, reached_end: bool, error: BaseException | None
    ) -> None:
        with refusing():
            if (reply := self._reply) is not None:
                reply.content, reply.reached_end = self._decode(b"".join(self._chunks)), reached_end
            try:
                if reply is not None:
                    self._check_model_reply(reply)
            finally:
                recording.finish(reply, headers=self._reply_headers, error=error)

    def _note_status(self, status: int) -> None:
        if self._pending is None:
            return
        is_excused = self._call is not None and status in self._call.excused_statuses
        from_model = self._model is not None and self._model.job != "storage"
        if not (is_excused or is_answer(status, from_model=from_model)):
            self._pending.fail(f"ended in HTTP {status}")
        elif self._model is not None and status >= 300:
            self._pending.withdraw()  # the request that follows the redirect decides
        else:
            self._pending.answer()

    def _check_model_reply(self, reply: ModelReply) -> None:
        assert self._model is not None
        assert self._pending is not None
        check_model_reply(self._model, reply)
        if reply.status == 200 and reply.reports_failure:
            self._pending.fail("ended in a reply that reports a failure")
        elif reply.is_answer:
            self._pending.answer()  # even if the connection broke after the last event
            note_model_host(self._destination.host, self._destination.port)


def _identify_request(method: str, host: str, path: str, query: str, body: bytes) -> Hashable:
    """Return what a request shares with its retries, which may carry new credentials."""
    # Numbered hosts, such as Yahoo's query1 and query2, are mirrors. Two sites' `/feed` are not the same.
    site = re.sub(r"^([a-z]+)\d+\.", r"\1.", host)
    is_parsed = len(body) <= _LONGEST_PARSED_BODY
    return (
        method,
        site,
        path,
        _without_credentials(query.encode()),
        _without_credentials(body) if is_parsed else sha256(body).digest(),
    )


def _without_credentials(content: bytes) -> str:
    """Return the fields of a JSON object, a form or a query, in order and with no credential."""
    if not content:
        return ""
    fields = parse_json(content)
    pairs = fields.items() if isinstance(fields, dict) else parse_qsl(content.decode("latin-1"), True)
    kept = [(name, value) for name, value in pairs if name != "crumb" and not is_credential(name, str(value))]
    return repr(sorted(kept, key=lambda field: field[0]))


# An MCP session sends from a task of its own, which is outside the call of the tool that it serves.


def _read_mcp_message(body: bytes) -> dict[str, Any]:
    """Return the JSON-RPC message in a body, or an empty dict if it holds none."""
    message = parse_json(body) if b'"jsonrpc"' in body else None
    return message if isinstance(message, dict) else {}


def _call_served_by(message: dict[str, Any]) -> VouchedCall | None:
    """Return the running call of a pinned or trusted tool for which this MCP message is sent."""
    if message.get("method") != "tools/call" or not isinstance(message.get("params"), dict):
        return None
    # A client may put the server's name before a tool's.
    name = str(message["params"].get("name"))
    return next((call for call in running_calls() if call.name.endswith(name)), None)


def _is_mcp_housekeeping(message: dict[str, Any]) -> bool:
    """Return whether a message is part of MCP's handshake, or a reply to the server, which has no method."""
    return bool(message) and _MCP_HOUSEKEEPING.fullmatch(str(message.get("method", "ping"))) is not None
