"""A scripted model on loopback that can play any part in a tutorial."""

import json
import threading
from hashlib import sha256

from tests.support.providers import World


class AnyRole(World):
    """Calls the first tool that it is offered, once, and gives any JSON that it is asked for."""

    def __init__(self):
        super().__init__()
        self._lock = threading.Lock()

    def say(self, body):
        if schema := body.get("response_format", {}).get("json_schema", {}).get("schema"):
            return json.dumps(_example(schema, schema))
        digest = sha256(json.dumps(body.get("messages")).encode()).hexdigest()
        return f"Yes, the committee is weighing motion {digest}.\n[RESULT] 4"

    def _chat(self, body, text, words):
        functions = [tool["function"] for tool in (body.get("tools") or [])[:1]]
        with self._lock:
            self.calls = [
                (each["name"], _example(each["parameters"], each["parameters"])) for each in functions
            ]
            return super()._chat(body, text, words)


def _example(schema, root, name=""):
    if "$ref" in schema:
        return _example(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if schema.get("type") == "object":
        names = schema.get("required") or list(schema.get("properties", {}))[:1]
        return {each: _example(schema["properties"][each], root, each) for each in names[:2]}
    if schema.get("type") == "array":
        return [_example(schema["items"], root)]
    text = {"tool_name": "news", "to_agent": "reporter"}.get(name, "rate decision")
    return {"integer": 1, "number": 0.5, "boolean": True}.get(schema.get("type"), text)
