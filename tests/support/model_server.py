"""A scripted model behind OpenAI's chat protocol, on loopback."""

import json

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


def assert_portable(tool):
    """Check one tool, in OpenAI's format, against the limits of the providers."""
    assert len(json.dumps(tool)) < 1500
    assert not any(
        word in json.dumps(tool["function"]["parameters"]) for word in ("anyOf", "null", "$ref", "default")
    )
    for described in tool["function"]["parameters"]["properties"].values():
        assert described["type"] in ("string", "integer", "array")
        assert described["description"]
