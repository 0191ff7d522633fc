"""One loopback server that is a live feed, and a scripted model in every provider's protocol."""

import gzip
import json
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

MARK = "FUTURE"


class World(ThreadingHTTPServer):
    """`/feed` tells the future. `/status/N`, `/cut`, `/stall`, `/hang-up` and `/go?URL` misbehave.

    The next requests to any path get the statuses in `failures`.

    A model says `reply`, or else something long and new. With `calls` set, an OpenAI chat model first calls
    those tools. Replies in `scripted` are sent first, as they stand, at any path.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.paths, self.prompts, self.calls, self.failures = [], [], [], []
        self.reply, self.scripted = None, []
        self.compresses = self.keeps_alive = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose in these tests."""

    def say(self, body):
        return self.reply or f"The committee is weighing motion {uuid4().hex}, and will decide on it soon."

    def answer(self, path, body):
        """A reply's JSON, or a list of a stream's events, or `None` if no model is at the path."""
        text, model, is_stream = self.say(body), body.get("model", "m"), body.get("stream")
        words = [text[: len(text) // 2], text[len(text) // 2 :]]
        if path.endswith("/chat/completions"):
            return self._chat(body, text, words)
        if path.endswith("/responses"):
            content = [{"type": "output_text", "text": text, "annotations": []}]
            message = {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "content": content}
            whole = {"id": f"resp_{uuid4().hex}", "object": "response", "created_at": 0, "model": model}
            whole |= {"output": [message], "status": "completed"}
            deltas = [{"type": "response.output_text.delta", "delta": word} for word in words]
            return [*deltas, {"type": "response.completed", "response": whole}] if is_stream else whole
        if path.endswith("/messages"):
            whole = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": model}
            whole |= {
                "content": [{"type": "text", "text": text}],
                "stop_reason": "end_turn",
                "usage": {"input_tokens": 9, "output_tokens": 9},
            }
            deltas = [
                {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}}
                for word in words
            ]
            start = {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}
            return [start, *deltas, {"type": "message_stop"}] if is_stream else whole
        if "enerateContent" in path:
            parts = words if "stream" in path else [text]
            events = [
                {"candidates": [{"content": {"role": "model", "parts": [{"text": each}]}}]} for each in parts
            ]
            events[-1]["candidates"][0]["finishReason"] = "STOP"
            return events if "stream" in path else events[0]
        if path.endswith("/converse"):
            return {"output": {"message": {"role": "assistant", "content": [{"text": text}]}}}
        if path.endswith("/converse-stream"):
            deltas = [{"contentBlockIndex": 0, "delta": {"text": word}} for word in words]
            return [*deltas, {"stopReason": "end_turn"}]
        if path.endswith("/api/chat"):
            parts = words if is_stream else [text]
            events = [{"model": model, "message": {"role": "assistant", "content": each}} for each in parts]
            events[-1]["done"] = True
            return events if is_stream else events[0]
        if path.endswith("/embeddings"):
            inputs = body["input"] if isinstance(body["input"], list) else [body["input"]]
            return {
                "model": model,
                "data": [{"index": n, "embedding": [1.0, 0.0]} for n in range(len(inputs))],
            }
        return None

    def _chat(self, body, text, words):
        message = {"role": "assistant", "content": text}
        made = sum(each["role"] == "tool" for each in body["messages"])
        if body.get("tools") and made < len(self.calls):
            name, arguments = self.calls[made]
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"index": 0, "id": f"call_{uuid4().hex}", "type": "function", "function": function}
            message, words = {"role": "assistant", "content": None, "tool_calls": [call]}, None
        whole = {"id": "chat", "created": 0, "model": body["model"]}
        if not body.get("stream"):
            usage = {"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18}
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            return {**whole, "object": "chat.completion", "choices": choices, "usage": usage}
        deltas = [{"role": "assistant", "content": word} for word in words] if words else [message]
        return [
            {**whole, "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": each}]}
            for each in deltas
        ]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self, body=None):
        path, _, query = self.path.partition("?")
        self.server.paths.append(path)
        if self.server.failures:
            self._send(self.server.failures.pop(0), b"{}")
        elif path == "/stall":
            self._send(200, b"half", {"content-length": 100})
            self.rfile.read()  # until the client hangs up
        elif path == "/hang-up":
            self.close_connection = True
        elif path == "/cut":
            self._send(200, b"half", {"content-length": 100, "connection": "close"})
        elif path == "/go":
            self._send(302, b"", {"location": query})
        elif path.startswith("/status/"):
            self._send(int(path[8:]), b"{}")
        elif self.server.scripted:
            self.server.prompts.append(json.dumps(body))
            self._reply(path, self.server.scripted.pop(0))
        elif body is None or (reply := self.server.answer(path, body)) is None:
            self._send(200, json.dumps({"news": MARK, "data": [], "input_tokens": 1}).encode())
        else:
            self.server.prompts.append(json.dumps(body))
            self._reply(path, reply)

    def _reply(self, path, reply):
        if isinstance(reply, list):
            self._stream(path, reply)
        else:
            content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            # Gemini's SDK starts an upload, and sends the file where the reply tells it to.
            upload = {"x-goog-upload-url": f"{self.server.url}{path}", "x-goog-upload-status": "final"}
            self._send(200, content, upload if path.startswith("/upload/") else None)

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.do_GET(json.loads(content) if content.startswith(b"{") else None)

    def _send(self, status, content, headers=None):
        if self.server.compresses:
            content, headers = gzip.compress(content), {"content-encoding": "gzip"}
        self._begin(
            status, {"content-type": "application/json", "content-length": len(content), **(headers or {})}
        )
        self.wfile.write(content)

    def _stream(self, path, events):
        if path.endswith("/converse-stream"):
            kind, chunks = "application/vnd.amazon.eventstream", list(map(amazon_frame, events))
        elif path.endswith("/api/chat"):
            kind, chunks = "application/x-ndjson", [f"{json.dumps(each)}\n".encode() for each in events]
        else:
            lines = [
                (f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}"
                for each in events
            ]
            lines += ["data: [DONE]"] if path.endswith("/completions") else []
            kind, chunks = "text/event-stream", [f"{line}\n\n".encode() for line in lines]
        self._begin(200, {"content-type": kind, "transfer-encoding": "chunked"})
        for chunk in [*chunks, b""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def _begin(self, status, headers):
        self.send_response_only(status)
        # The SDKs never close their clients, whose open sockets would be reported as leaks.
        closing = {} if self.server.keeps_alive else {"connection": "close"}
        for name, value in {**closing, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


def amazon_frame(event):
    names = {
        ":message-type": "event",
        ":event-type": "contentBlockDelta" if "delta" in event else "messageStop",
    }
    if "message" in event:
        names = {":message-type": "exception", ":exception-type": "throttlingException"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in names.items()
    )
    payload = json.dumps(event).encode()
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
