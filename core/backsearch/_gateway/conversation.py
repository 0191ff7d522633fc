"""Reading the text and the ids that a request shows a model, in any provider's protocol."""

from functools import cached_property
from hashlib import sha256
from typing import Any

MESSAGE_FIELDS = ("messages", "contents", "input", "inputs", "items", "message", "prompt", "inputText")
_INSTRUCTION_FIELDS = ("system", "instructions", "preamble", "systemInstruction", "system_instruction")
# The model never reads these. Every other field of a request counts as text that it does read.
_SETTINGS = frozenset(
    """diagnostics expireTime fallbacks filename labels metadata model models prompt_cache_key
    prompt_cache_options request_id requestMetadata safety_identifier session_id trace user
    user_id""".split()  # noqa: SIM905
)
ID_KEYS = frozenset(
    """id call_id tool_call_id tool_use_id toolUseId previous_response_id previous_interaction_id
    previous_message_id conversation conversation_id file_id fileUri file_uri""".split()  # noqa: SIM905
)
NOT_PROSE = frozenset(
    """role type cache_control image_url images file_data inlineData inline_data input_audio bytes signature
    thoughtSignature encrypted_content logprobs displayName display_name""".split()  # noqa: SIM905
)
_LABELS = frozenset(["role", "type", "name", "tool_name", "status", "cache_control", *ID_KEYS])
_TOOL_RESULT_KEYS = frozenset(["tool_use_id", "toolResult", "functionResponse", "function_response"])


class Conversation:
    """What a request shows a model."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.ids: list[str] = []
        """The ids of the earlier replies, tool calls and stored objects that it names."""
        self._fields = fields
        self._replies: list[str] = []
        given: list[str] = []
        self._read_request(fields, given)
        self.given = "\n".join(given)
        """All its text but the model's own earlier turns."""
        self.text = "\n".join([self.given, *self._replies])
        """All its text."""

    def _read_request(self, request: dict[str, Any], texts: list[str]) -> None:
        self._read({key: value for key, value in request.items() if key not in _SETTINGS}, texts)

    def _read(self, value: Any, texts: list[str]) -> None:
        if type(value) is str:
            texts.append(value)
        elif type(value) is list:
            for each in value:
                self._read(each, texts)
        elif type(value) is dict and value.get("type") != "base64":
            if _is_models_turn(value):
                texts = self._replies
            if "custom_id" in value and (batched := objects_in(value.get("params") or value.get("body"))):
                self._read_request(batched[0], texts)
                return
            for key, each in value.items():
                if key in ID_KEYS and type(each) is str:
                    self.ids.append(short_id(each))
                elif key not in NOT_PROSE:
                    self._read(each, texts)

    @cached_property
    def _messages(self) -> list[dict[str, Any]]:
        messages = objects_in(self._fields.get("chat_history"))
        asked = next((self._fields[name] for name in MESSAGE_FIELDS if self._fields.get(name)), "")
        return messages + (objects_in(asked) or [{"role": "user", "content": asked}])

    @cached_property
    def turns(self) -> list[tuple[bool, str]]:
        """For each turn of the user or the model: whether it is the model's, and its text."""
        turns = [
            (_is_models_turn(each), _plain_text(each))
            for each in self._messages
            if _is_models_turn(each) or str(each.get("role", "user")).lower() == "user"
        ]
        return [(from_model, text) for from_model, text in turns if text]

    @property
    def instructions(self) -> str:
        """The system prompt."""
        messages = [each for each in self._messages if each.get("role") in ("system", "developer")]
        return "\n".join(map(_plain_text, [*map(self._fields.get, _INSTRUCTION_FIELDS), *messages])).strip()

    @property
    def last_message(self) -> str:
        """A digest of the last message's text, which is the same in every protocol."""
        messages = self._messages
        last = next((each for each in reversed(messages) if not _is_models_turn(each)), messages[-1])
        # Some protocols put the results of parallel tool calls in one message, and some in several.
        parts = objects_in(last.get("content") or last.get("parts"))
        if parts and parts[-1].keys() & _TOOL_RESULT_KEYS:
            last = parts[-1]
        text = "".join(_text_without_labels(last).split()) or repr(self._fields)
        return sha256(text.encode(errors="replace")).hexdigest()


def short_id(name: str) -> str:
    """Return the last part of an id. Google names one object by a URL, a path or an id alone."""
    return name.rpartition("/")[2]


def objects_in(value: object) -> list[dict[str, Any]]:
    """Return the JSON objects in a list, or the value itself if it is one."""
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _is_models_turn(message: dict[str, Any]) -> bool:
    role, kind = message.get("role"), message.get("type")
    return role in ("assistant", "model", "CHATBOT") or kind in ("function_call", "model_output")


def _plain_text(value: Any) -> str:
    """Return what a message says, without its tool calls, tool results and reasoning."""
    if isinstance(value, list):
        return "".join(map(_plain_text, value))
    if isinstance(value, dict) and not (value.keys() & _TOOL_RESULT_KEYS or value.get("thought")):
        return _plain_text(
            value.get("content") or value.get("parts") or value.get("text") or value.get("message")
        )
    return value if isinstance(value, str) else ""


def _text_without_labels(value: Any) -> str:
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key not in _LABELS]
    if isinstance(value, list):
        return "".join(map(_text_without_labels, value))
    return "" if value is None or isinstance(value, bool) else str(value)
