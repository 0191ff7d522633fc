"""Reading requests to models, and their replies, in each provider's protocol."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal
from urllib.parse import unquote

from pydantic_core import from_json

Protocol = Literal["openai", "responses", "anthropic", "gemini", "bedrock", "ollama", "other"]
Job = Literal["chat", "completion", "embedding", "reranking"]

# The end of the path, the fields that the body must have (`a|b` is either), the protocol and the job.
# A model is known by these on any host. The first match counts.
_ENDPOINTS: tuple[tuple[str, str, Protocol, Job], ...] = (
    (r"/chat/completions", "messages", "openai", "chat"),
    (r"/completions?", "prompt", "openai", "completion"),
    (r"/responses(/compact)?", "model|prompt input|previous_response_id|prompt", "responses", "chat"),
    (r"/messages", "model messages", "anthropic", "chat"),
    (r":(rawPredict|streamRawPredict)", "messages", "anthropic", "chat"),
    (r":(generateContent|streamGenerateContent)", "contents", "gemini", "chat"),
    (r"/interactions", "model|agent input", "gemini", "chat"),
    (r":(embedContent|batchEmbedContents)", "content|requests", "gemini", "embedding"),
    (r"/models/[^/]*embedding[^/]*:predict", "instances", "gemini", "embedding"),
    (r"/model/[^/]*embed[^/]*/invoke", "", "bedrock", "embedding"),
    (r"/model/[^/]*rerank[^/]*/invoke", "", "bedrock", "reranking"),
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
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):|/model/(.+)/[^/]+$|/deployments/([^/]+)/")

_SEARCH_MODEL = re.compile(
    r"(^|[-/:_])(search|online|deep-research)($|[-:_])|(^|/)(sonar|perplexity/|pplx-|compound($|-)|exa($|-))",
    re.I,
)
_SEARCH_HOSTS = ("perplexity.ai", "asknews.app", "exa.ai", "you.com", "linkup.so", "parallel.ai")
# Options that have the provider search, if they are set at all; and those that do if they are true.
_SEARCH_SETTINGS = ("web_search_options", "search_parameters")
_SEARCH_SWITCHES = (
    "enable_search",
    "enable_web_search",
    "web_search",
    "mcp_servers",
    "data_sources",
    "connectors",
)
_NESTED_OPTIONS = (
    "extra_body",
    "additionalModelRequestFields",
    "parameters",
    "venice_parameters",
    "toolConfig",
)
_HARMLESS_PLUGINS = ("file-parser", "response-healing", "context-compression")
# Tools that the program runs: its own functions, and those whose schema the provider only supplies.
_PROGRAM_TOOL_TYPE = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|(bash|text_editor|computer|memory|tool_search)(_.*)?"
)
_PROGRAM_TOOL_KEYS = frozenset(
    "function function_declarations input_schema parameter_definitions tool_spec cache_point".split()  # noqa: SIM905
)

_CONVERSATION = frozenset(
    """messages message chat_history contents input inputs inputText instructions preamble prompt system
    systemInstruction system_instruction""".split()  # noqa: SIM905
)
_ID_KEYS = frozenset(["id", "call_id", "tool_call_id", "tool_use_id", "toolUseId"])
_NOT_PROSE = frozenset(
    """role type cache_control image_url images file_data inlineData inline_data bytes signature
    thoughtSignature encrypted_content logprobs""".split()  # noqa: SIM905
)
_REPLY_TEXT_KEYS = frozenset(
    """content text delta response generation generated_text outputText completion arguments
    partial_json""".split()  # noqa: SIM905
)
_LAST_EVENTS = ("response.completed", "response.incomplete", "message_stop")
# The token counts that genai-prices has no reader for: Ollama's, and those of Bedrock's Titan and Llama.
_INPUT_COUNTS = ("prompt_eval_count", "inputTextTokenCount", "prompt_token_count")
_OUTPUT_COUNTS = ("eval_count", "generation_token_count")
_UNSETTLED_STATES = ("queued", "in_progress", "failed", "cancelled")
# A stream that was not cut short has one of these.
_END_MARKS = (
    *(
        b"[DONE]",
        b'"finish_reason":"',
        b'"finishReason"',
        b'"message_stop"',
        b'"message-end"',
        b'"done":true',
    ),
    *(b'"response.completed"', b'"response.incomplete"', b'"stopReason"', b'"generated_text":"'),
    *(b'"stop":true', b'"interaction.complete', b'"stream-end"', b'"stop_reason":"', b'"completionReason":"'),
)


@dataclass
class Conversation:
    """What a request shows a model."""

    given: str
    """The system, user and tool text."""
    text: str
    """That, and the model's own earlier turns."""
    ids: list[str]
    """The ids of the earlier replies and tool calls that it names."""


@dataclass
class ModelRequest:
    """A POST to a model. Its headers are left out, since they hold the user's key."""

    url: str
    host: str
    body: bytes
    fields: dict[str, Any]
    """The body, parsed."""
    protocol: Protocol
    job: Job
    model: str
    """The name that it asks for, or an empty string."""

    @property
    def writes_text(self) -> bool:
        return self.job in ("chat", "completion")

    def searches(self) -> list[str]:
        """The names of the tools, options and model with which the provider could read today's world."""
        if not self.writes_text:
            return []
        found = list(_provider_features(self.fields))
        is_search_host = any(self.host == each or self.host.endswith(f".{each}") for each in _SEARCH_HOSTS)
        if (is_search_host or _SEARCH_MODEL.search(self.model)) and self.fields.get(
            "disable_search"
        ) is not True:
            found.append(self.model or self.host)
        return list(dict.fromkeys(found))

    @cached_property
    def conversation(self) -> Conversation:
        given: list[str] = []
        replies: list[str] = []
        ids = [
            self.fields.get("previous_response_id"),
            self.fields.get("previous_interaction_id"),
            self.thread,
        ]

        def read(value: Any, texts: list[str]) -> None:
            if type(value) is str:
                texts.append(value)
            elif type(value) is list:
                for each in value:
                    read(each, texts)
            elif type(value) is dict and value.get("type") != "base64":
                if value.get("role") in ("assistant", "model") or value.get("type") == "function_call":
                    texts = replies
                for key, each in value.items():
                    if key in _ID_KEYS:
                        ids.append(each)
                    elif key not in _NOT_PROSE:
                        read(each, texts)

        read([value for key, value in self.fields.items() if key in _CONVERSATION], given)
        text = "\n".join(given)
        return Conversation(
            text, "\n".join([text, *replies]), [each for each in ids if isinstance(each, str)]
        )

    @property
    def thread(self) -> str | None:
        """The id of a conversation that the provider keeps and adds to."""
        named = self.fields.get("conversation")
        named = named.get("id") if isinstance(named, dict) else named
        return named if isinstance(named, str) else None


def may_be_model(method: str, path: str) -> bool:
    """Whether a request's body is worth reading."""
    return method == "POST" and _ANY_ENDPOINT.search(unquote(path)) is not None


def read_model_request(url: str, host: str, path: str, body: bytes) -> ModelRequest | None:
    """The request, or `None` if it is not one to a model."""
    fields, path = parse_json(body), unquote(path).rstrip("/")
    if not isinstance(fields, dict):
        return None
    for ending, required, protocol, job in _ENDPOINTS:
        if re.search(f"{ending}$", path) and all(
            fields.keys() & each.split("|") for each in required.split()
        ):
            in_path = _MODEL_IN_PATH.search(path)
            model = (
                fields.get("model") or fields.get("agent") or (in_path and in_path[in_path.lastindex or 0])
            )
            return ModelRequest(url, host, body, fields, protocol, job, str(model or ""))
    return None


def _provider_features(fields: dict[str, Any]) -> Iterator[str]:
    for tool in _dicts_in(fields.get("tools")):
        if isinstance(kind := tool.get("type"), str):
            if not _PROGRAM_TOOL_TYPE.fullmatch(kind):
                yield str(tool.get("name") or kind)
        elif not ("name" in tool and tool.keys() & {"parameters", *_PROGRAM_TOOL_KEYS}):
            # Gemini and Bedrock name each kind of tool by a key.
            for key, value in tool.items():
                if (name := re.sub("[A-Z]", r"_\g<0>", key).lower()) == "system_tool":
                    yield str(value.get("name"))
                elif value is not None and name not in _PROGRAM_TOOL_KEYS:
                    yield name
    if any(
        each.get("id") not in _HARMLESS_PLUGINS and each.get("enabled", True)
        for each in _dicts_in(fields.get("plugins"))
    ):
        yield "plugins"
    for name in _SEARCH_SETTINGS:
        if (value := fields.get(name)) is not None and not (
            isinstance(value, dict) and value.get("mode") == "off"
        ):
            yield name
    yield from (name for name in _SEARCH_SWITCHES if fields.get(name) and fields[name] != "off")
    for options in _dicts_in([fields.get(name) for name in _NESTED_OPTIONS]):
        yield from _provider_features(options)


def _dicts_in(value: object) -> list[dict[str, Any]]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


@dataclass
class ModelReply:
    """As much of a model's reply as its caller read."""

    status: int
    content_type: str
    content: bytes
    """The body, with any compression undone."""
    reached_end: bool = True
    """Whether the body was read to its end. An SDK may stop at a stream's last event: see `is_whole`."""

    @property
    def is_whole(self) -> bool:
        if self.reached_end or self.content.rstrip().endswith(b"[DONE]"):
            return True
        return any(last.get("type") in _LAST_EVENTS or last.get("done") is True for last in self.events[-1:])

    @cached_property
    def is_stream(self) -> bool:
        return any(word in self.content_type for word in ("stream", "ndjson")) or len(self.events) > 1

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        """The JSON objects in the body: one for a plain reply, and one for each event of a stream."""
        if "amazon.eventstream" in self.content_type:
            return list(_amazon_events(self.content))
        if (whole := parse_json(self.content)) is not None:
            return _dicts_in(whole)
        return _dicts_in(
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

    @cached_property
    def is_answer(self) -> bool:
        """Whether a reply may be served to later online runs. A provider can fail with status 200 too."""
        whole = self.fields
        if self.status != 200 or not self.is_whole or whole.get("error"):
            return False
        if whole.get("status") in _UNSETTLED_STATES or whole.get("type") == "error":
            return False
        if "stream" in self.content_type or "ndjson" in self.content_type:
            end = self.content.replace(b'": ', b'":')
            return any(mark in end for mark in _END_MARKS)
        # Some servers' embeddings are a bare list.
        return self.content.lstrip().startswith(b"[") or (
            bool(whole) and self.events[-1].get("choices") != []
        )

    def texts_and_ids(self) -> tuple[list[str], list[str]]:
        """What the model wrote, and the ids by which a later request could refer to it."""
        texts: list[str] = []
        ids: list[str] = []

        def read(value: Any, key: str = "") -> None:
            if type(value) is dict:
                for name, each in value.items():
                    if name not in _NOT_PROSE:
                        read(each, name)
            elif type(value) is list:
                for each in value:
                    read(each, key)
            elif type(value) is str and (key in _ID_KEYS or key in _REPLY_TEXT_KEYS):
                (ids if key in _ID_KEYS else texts).append(value)

        # A stream of the Responses API ends with the whole reply again.
        whole = self.events[-1].get("response") if self.events else None
        if isinstance(whole, dict) and whole.get("output"):
            read({"id": whole.get("id"), "output": whole["output"]})
            return texts, ids
        read(self.events)
        return ["".join(texts)] if self.is_stream else texts, list(dict.fromkeys(ids))


def _amazon_events(content: bytes) -> Iterator[dict[str, Any]]:
    """Each frame has its own length and its headers', a checksum, the headers, JSON, and another checksum."""
    at = 0
    while (length := int.from_bytes(content[at : at + 4])) >= 16:
        event = parse_json(content[at + 12 + int.from_bytes(content[at + 4 : at + 8]) : at + length - 4])
        if isinstance(event, dict) and isinstance(event.get("bytes"), str):  # the model's own event, wrapped
            with suppress(ValueError):
                event = parse_json(base64.b64decode(event["bytes"]))
        yield from _dicts_in(event)
        at += length


def parse_json(content: bytes) -> Any:
    """The JSON value, or `None` if there is none."""
    try:
        return from_json(content)
    except ValueError:
        pass
    # Text that was cut inside an emoji holds half a surrogate pair, which only this parser takes.
    with suppress(RecursionError, ValueError):
        return json.loads(content) if b"\\ud" in content else None
    return None
