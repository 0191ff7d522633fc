"""Scripted models behind OpenAI's chat protocol, on loopback."""

import json
import random
import re
from uuid import uuid4

from tests.support.service import FakeService, Fault


class ModelServer(FakeService):
    """Makes `calls`, then answers with what the tools said."""

    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def answer(self, path, body):
        results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        calls = [
            {
                "id": f"call_{n}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for n, (name, arguments) in enumerate(self.calls)
        ]
        message = {"content": "\n".join(results)} if results else {"content": None, "tool_calls": calls}
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
        return Fault(
            200, {"id": "chat", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]}
        )


class SamplingModelServer(FakeService):
    """Never gives the same reply twice, like a model at a high temperature. It streams, and reports usage.

    It first calls every tool at once, each with a random string in its first required argument. Then it gives
    a random probability, as text or in the form that was asked for. Its embeddings are random too.
    """

    INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100

    def answer(self, path, body):
        reply = self._embeddings(body) if path.endswith("/embeddings") else self._reply(body)
        # The frameworks never close their clients, whose open sockets would be reported as leaks.
        reply.headers["connection"] = "close"
        return reply

    def _embeddings(self, body):
        texts = body["input"] if isinstance(body["input"], list) else [body["input"]]
        data = [{"index": n, "embedding": [random.random() for _ in range(4)]} for n in range(len(texts))]
        usage = {"prompt_tokens": self.INPUT_TOKENS, "total_tokens": self.INPUT_TOKENS}
        return Fault(200, {"object": "list", "model": body["model"], "data": data, "usage": usage})

    def _reply(self, body):
        message = {"role": "assistant", **self._message(body)}
        finish = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        reply = {"id": f"chatcmpl-{uuid4().hex}", "created": 0, "model": body["model"]}
        usage = {
            "prompt_tokens": self.INPUT_TOKENS,
            "completion_tokens": self.OUTPUT_TOKENS,
            "total_tokens": self.INPUT_TOKENS + self.OUTPUT_TOKENS,
        }
        if not body.get("stream"):
            choices = [{**finish, "message": message}]
            return Fault(200, {**reply, "object": "chat.completion", "choices": choices, "usage": usage})
        deltas = [{"content": word} for word in re.findall(r"\S+\s*", message["content"] or "")]
        deltas += [
            {"tool_calls": [{"index": n, **call}]} for n, call in enumerate(message.get("tool_calls", []))
        ]
        chunks = [{"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]} for delta in deltas]
        chunks.append({"choices": [{**finish, "delta": {}}]})
        if body.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        events = [json.dumps({**reply, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
        content = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
        return Fault(200, content.encode(), {"content-type": "text/event-stream"})

    def _message(self, body):
        probability = round(random.uniform(0.01, 0.99), 6)
        if body.get("tools") and body["messages"][-1]["role"] != "tool":
            calls = [self._call(tool["function"], probability) for tool in body["tools"]]
            return {"content": None, "tool_calls": calls}
        if body.get("response_format"):
            return {"content": json.dumps({"probability": probability})}
        return {"content": f"Thought {uuid4().hex}. Probability: {probability}"}

    def _call(self, function, probability):
        name = function["parameters"]["required"][0]
        arguments = {name: probability if name == "probability" else f"rate {uuid4().hex[:8]}"}
        function = {"name": function["name"], "arguments": json.dumps(arguments)}
        return {"id": f"call_{uuid4().hex}", "type": "function", "function": function}


def assert_portable(tool):
    """Check one tool, in OpenAI's format, against the limits of the providers."""
    assert len(json.dumps(tool)) < 1500
    assert not any(
        word in json.dumps(tool["function"]["parameters"]) for word in ("anyOf", "null", "$ref", "default")
    )
    for described in tool["function"]["parameters"]["properties"].values():
        assert described["type"] in ("string", "integer", "array")
        assert described["description"]
