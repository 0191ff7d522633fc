"""Reading requests to models, and their replies, in each provider's protocol."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal
from urllib.parse import unquote

from backsearch._support.json import parse_json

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
_MESSAGE_FIELDS = ("messages", "contents", "input", "inputs", "message", "prompt", "inputText")
_TOOL_RESULT_KEYS = frozenset(["tool_use_id", "toolResult", "functionResponse", "function_response"])
_ID_KEYS = frozenset(["id", "call_id", "tool_call_id", "tool_use_id", "toolUseId"])
_NOT_PROSE = frozenset(
    """role type cache_control image_url images file_data inlineData inline_data bytes signature
    thoughtSignature encrypted_content logprobs""".split()  # noqa: SIM905
)
_REPLY_TEXT_KEYS = frozenset(
    """content text delta response generation generated_text outputText completion arguments
    partial_json""".split()  # noqa: SIM905
)
# The token counts that genai-prices has no reader for: Ollama's, and those of Bedrock's Titan and Llama.
_INPUT_COUNTS = ("prompt_eval_count", "inputTextTokenCount", "prompt_token_count")
_OUTPUT_COUNTS = ("eval_count", "generation_token_count")
# A reply that has none of these fields holds no output, whatever its status.
_OUTPUT_FIELDS = frozenset(
    """candidates choices completion content data embedding embeddings generated_text generation generations
    output outputs predictions rankings response results scores steps text""".split()  # noqa: SIM905
)
_PENDING_STATES = ("queued", "in_progress")
_LAST_EVENT = re.compile(
    r"response\.(completed|incomplete)|message_stop|(message|stream)-end|interaction\.completed?"
)
_STOP_REASON_FIELDS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "completionReason")
# The model finished, called a tool, ran out of room or declined. Any other reason is the provider's failure.
_ORDINARY_STOP = re.compile(
    r"(?!.*error).*(stop|eos|end|finish(?!_reason)|complete|normal|pause|compaction|tool|function|malformed"
    r"|length|token|context|repetition|refusal|filter|safety|guardrail|sensitive|recitation|prohibited"
    r"|blocklist|spii|language|image)",
    re.I,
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
                if _is_models_turn(value):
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

    @cached_property
    def last_message(self) -> str:
        """A digest of the last message's text, which is the same in every provider's protocol."""
        asked = next((self.fields[name] for name in _MESSAGE_FIELDS if self.fields.get(name)), self.fields)
        if self.writes_text and (messages := _dicts_in(asked)):
            asked = next((each for each in reversed(messages) if not _is_models_turn(each)), messages[-1])
            # Some protocols put the results of parallel tool calls in one message, and some in several.
            parts = _dicts_in(asked.get("content") or asked.get("parts"))
            if parts and (parts[-1].keys() & _TOOL_RESULT_KEYS):
                asked = parts[-1]
        text = "".join("".join(_texts_in(asked)).split()) or repr(asked)
        return sha256(text.encode(errors="replace")).hexdigest()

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
    fields, path = parse_json(body, keep_surrogates=True), unquote(path).rstrip("/")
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


def _is_models_turn(message: dict[str, Any]) -> bool:
    return message.get("role") in ("assistant", "model") or message.get("type") == "function_call"


def _texts_in(value: Any) -> Iterator[str]:
    """Yield the text of a message, without the ids and labels that differ between protocols."""
    if type(value) is str:
        yield value
    elif type(value) is list:
        for each in value:
            yield from _texts_in(each)
    elif type(value) is dict:
        for key, each in value.items():
            if key not in _ID_KEYS and key not in (
                "role",
                "type",
                "name",
                "tool_name",
                "status",
                "cache_control",
            ):
                yield from _texts_in(each)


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
        names = ("choices", "candidates", "results", "outputs", "delta", "response", "interaction")
        inner = (event[name] for event in self.events for name in names if name in event)
        return [*self.events, *(part for each in inner for part in _dicts_in(each))]

    @cached_property
    def _stop_reasons(self) -> list[str]:
        # Only a part's first field counts: vLLM also sends the user's own string as `stop_reason`.
        reasons = (
            next((part[name] for name in _STOP_REASON_FIELDS if name in part), None) for part in self._parts
        )
        return [each for each in reasons if each and isinstance(each, str) and each != "null"]

    @cached_property
    def is_stream(self) -> bool:
        return any(word in self.content_type for word in ("stream", "ndjson")) or (
            len(self.events) > 1 and not self.content.lstrip().startswith(b"[")
        )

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
    def reports_failure(self) -> bool:
        """True if the body tells of a failure, as it may with status 200. Stopping early is no failure."""
        if re.search(rb"(?:\A|\n)event: ?error\b", self.content) or any(
            part.get("error") or part.get("type") == "error" or part.get("status") in ("failed", "cancelled")
            for part in self._parts
        ):
            return True
        if not all(map(_ORDINARY_STOP.match, self._stop_reasons)):
            return True
        if not self.reached_end:
            return False
        return not (self._has_finished if self.is_stream else self._has_output)

    @property
    def _has_output(self) -> bool:
        fields = self.events[0] if self.events else {}
        return (
            isinstance(parse_json(self.content), list)  # some servers' embeddings and ranks
            if self.content.lstrip().startswith(b"[")
            else fields.get("status") in ("completed", *_PENDING_STATES)
            or isinstance(fields.get("message"), dict)
            or (fields.get("choices") != [] and any(fields.get(name) is not None for name in _OUTPUT_FIELDS))
        )

    @cached_property
    def is_answer(self) -> bool:
        """True if the reply is settled, so that it may be served to later online runs."""
        is_pending = not self.is_stream and self.fields.get("status") in _PENDING_STATES
        return self.status == 200 and self.is_whole and not self.reports_failure and not is_pending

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
        return ["".join(texts)] if len(self.events) > 1 else texts, list(dict.fromkeys(ids))


def _amazon_events(content: bytes) -> Iterator[dict[str, Any]]:
    """Each frame has its own length and its headers', a checksum, the headers, JSON, and another checksum."""
    at = 0
    while (length := int.from_bytes(content[at : at + 4])) >= 16:
        payload_start = at + 12 + int.from_bytes(content[at + 4 : at + 8])
        event, headers = parse_json(content[payload_start : at + length - 4]), content[at:payload_start]
        if b":exception-type" in headers or b":error-code" in headers:
            event = {"error": event or True}
        elif isinstance(event, dict) and isinstance(
            event.get("bytes"), str
        ):  # the model's own event, wrapped
            with suppress(ValueError):
                event = parse_json(base64.b64decode(event["bytes"]))
        yield from _dicts_in(event)
        at += length
