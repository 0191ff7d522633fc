"""The ways in which a model's provider could read today's world, in a request and in its reply.

Each is reported under a name that `allowed_tools` accepts. The rules go by shape, so that they hold in every
protocol and for the requests inside a batch.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from backsearch._gateway.conversation import MESSAGE_FIELDS, objects_in

Json = dict[str, Any]

# Tools that the program runs: its own functions, and those whose schema the provider only supplies.
_PROGRAM_TOOL_TYPE = re.compile(
    r"function|custom|namespace|tool_reference|local_shell|apply_patch"
    r"|(bash|text_editor|computer|memory|tool_search|wait)(_.*)?"
)
_PROGRAM_TOOL_KEYS = frozenset(
    """cache_point computer_use function function_declarations input_schema parameter_definitions
    tool_spec""".split()  # noqa: SIM905
)
# What the provider runs on the user's own files, with no web.
_SANDBOX_TOOL = re.compile(r".*(code_interpreter|code_execution|file_search|image_generation)")
_KNOWN_CALL = re.compile(
    r"(function|(custom_)?tool|computer|(local_)?shell|apply_patch|tool_search|video_\w+|processing)_call"
)

_SEARCH_MODEL = re.compile(
    r"(^|[-/:_])(search|online|deep-research)($|[-:_,])"
    r"|(^|[/,])(sonar|perplexity/|pplx-|compound($|-)|exa($|-)|openrouter/fusion)",
    re.I,
)
_OBEYS_DISABLE_SEARCH = re.compile(r"sonar(-reasoning)?(-pro)?")
_SEARCH_HOST = re.compile(r"(.*\.)?(perplexity\.ai|asknews\.app|exa\.ai|you\.com|linkup\.so|parallel\.ai)")
_SEARCH_OPTION = re.compile(
    r"(?!disable_|use_beam_).*(?<![a-z])"
    r"((web)?search|web|browse|browsing|internet|online|grounding|mcp|connectors|data_sources|plugins)(?![a-z])"
)
_HARMLESS_PLUGINS = ("file-parser", "response-healing", "context-compression")
_STORED_OPTIONS = frozenset(
    """agent agent_id agent_reference assistant_id cached_content file_name input_file_id preset
    prompt_id""".split()  # noqa: SIM905
)
_STORED_MODEL = re.compile(r"@preset/.+|arn:.*:prompt/.+")
_REMOTE_URL = re.compile(r"\s*[a-z][\w+.-]*://", re.I)
_UPLOAD_URL = r"https?://(generativelanguage\.googleapis\.com|{}(:\d+)?)/v\d\w*/files/"

# The user's own data, whose keys mean nothing to the provider.
_DATA_KEYS = frozenset(
    """chat_template_kwargs data documents format functions guided_json json json_schema labels metadata
    parsed prompt_variables properties request_metadata response_format response_json_schema
    response_schema schema tool_choice""".split()  # noqa: SIM905
)
_CALL_DATA_KEYS = frozenset(["args", "arguments", "input", "outputs", "parameters", "response", "result"])
_SEARCH_RESULT_TYPES = frozenset(
    """mcp_tool_result place_citation shell_call_output url_citation web_fetch_tool_result
    web_search_result_location web_search_tool_result""".split()  # noqa: SIM905
)
_SEARCH_RESULT_KEYS = frozenset(
    """executed_tools image_search_queries num_sources_used search_results url_metadata web web_fetch_requests
    web_search web_search_queries web_search_requests""".split()  # noqa: SIM905
)


class ProviderAccess:
    """What a request would let its provider read, besides the request itself."""

    def __init__(self, fields: Json, model: str, host: str) -> None:
        self.searches: list[str] = []
        """The provider's own tools, the options that turn on a search, and the models that search."""
        self.urls: list[str] = []
        """The fields that hold a URL for the provider to fetch."""
        self.stored: list[str] = []
        """The prompts, caches and agents that the provider keeps."""
        self._host = host
        self._search_settings: list[str] = []
        self._read_model(model or host, fields)
        for key, part, is_message in _parts_of(fields):
            self.searches += _provider_tools(part)
            if is_message:
                self.urls += _fetched_urls(key, part, host)
            elif not _SEARCH_OPTION.match(_snake_case(key)):  # else it has been reported as a whole
                self._read_options(part)
        # A setting such as `search_recency_filter` only tunes a search that something else has turned on.
        self.searches = self.searches or self._search_settings

    def _read_options(self, options: Json) -> None:
        for key, value in options.items():
            name = _snake_case(key)
            if name in ("model", "models", "fallbacks"):
                for model in value if isinstance(value, list) else [value]:
                    if isinstance(model, str):
                        self._read_model(model, options)
            elif value and (name in _STORED_OPTIONS or (name == "prompt" and isinstance(value, dict))):
                named = value.get("id") or value.get("name") if isinstance(value, dict) else value
                self.stored.append(str(named or key))
            elif _SEARCH_OPTION.match(name) and _is_turned_on(value):
                (self._search_settings if name.startswith("search_") else self.searches).append(key)

    def _read_model(self, model: str, options: Json) -> None:
        is_turned_off = options.get("disable_search") is True and _OBEYS_DISABLE_SEARCH.fullmatch(model)
        if (_SEARCH_MODEL.search(model) or _SEARCH_HOST.fullmatch(self._host)) and not is_turned_off:
            self.searches.append(model)
        if _STORED_MODEL.search(model):
            self.stored.append(model)

    @property
    def may_search_web(self) -> bool:
        return not all(map(_SANDBOX_TOOL.match, self.searches))


def sign_of_search(events: list[Json], *, may_be_search_model: bool) -> str | None:
    """Return the first type, field or model in a reply which shows that its provider searched."""
    for _, part, _ in _parts_of(events):
        kind, model = str(part.get("type")), part.get("model")
        is_unknown_call = kind.endswith("_call") and not (
            _KNOWN_CALL.match(kind) or _SANDBOX_TOOL.match(kind)
        )
        if is_unknown_call or kind in _SEARCH_RESULT_TYPES:
            return kind
        if not may_be_search_model and isinstance(model, str) and _SEARCH_MODEL.search(model):
            return model  # a router chose it
        for key, value in part.items():
            if value and _snake_case(key) in _SEARCH_RESULT_KEYS:
                return key
            # Citations of the documents in a request are objects, not bare URLs.
            if key == "citations" and isinstance(value, list) and any(map(_is_remote_url, value)):
                return key
    return None


def _parts_of(value: Any, key: str = "", is_message: bool = False) -> Iterator[tuple[str, Json, bool]]:
    """Yield each object that the provider interprets, with its key and whether it is inside a message."""
    for part in objects_in(value):
        yield key, part, is_message
        is_call = "name" in part or "call" in part
        for name, inner in part.items():
            if type(inner) not in (dict, list) or name == "tools" or (is_call and name in _CALL_DATA_KEYS):
                continue
            if _snake_case(name) not in _DATA_KEYS:
                yield from _parts_of(inner, name, is_message or name in MESSAGE_FIELDS)


def _provider_tools(part: Json) -> Iterator[str]:
    """Yield the name of each tool offered here that is not known to be one that the program runs."""
    offered = part.get("tools")
    if part.get("type") == "tool_addition":
        offered = [each.get("definition", each) for each in objects_in(part.get("tool"))]
    if isinstance(offered, list):
        yield from (each for each in offered if isinstance(each, str))
    for tool in objects_in(offered):
        if isinstance(kind := tool.get("type"), str):
            places = [each.get("type") for each in objects_in(tool.get("environment"))]
            if not (_PROGRAM_TOOL_TYPE.fullmatch(kind) or (kind == "shell" and places in ([], ["local"]))):
                yield str(tool.get("name") or kind)
            yield from _provider_tools(tool)  # a namespace has tools of its own
        elif not ("name" in tool and tool.keys() & {"parameters", *_PROGRAM_TOOL_KEYS}):
            # Gemini and Bedrock name each kind of tool by a key.
            for key, value in tool.items():
                if (name := _snake_case(key)) == "system_tool":
                    yield from (str(each.get("name")) for each in objects_in(value))
                elif value is not None and name not in _PROGRAM_TOOL_KEYS:
                    yield name


def _fetched_urls(parent: str, part: Json, host: str) -> Iterator[str]:
    # These URLs only say where a text came from.
    if "role" in part or parent in ("annotations", "citations", "url_citation", "action", "sources", "web"):
        return
    if str(part.get("type")).startswith(("web_search_result", "web_fetch_result")):
        return
    for key, value in part.items():
        name = _snake_case(key)
        is_fetched = name.endswith(("url", "uri", "file_data", "file_id")) and _is_remote_url(value)
        if is_fetched and not re.match(_UPLOAD_URL.format(re.escape(host)), value):
            yield parent if parent.endswith(("_url", "Location")) else name


def _is_remote_url(value: object) -> bool:
    return isinstance(value, str) and _REMOTE_URL.match(value) is not None


def _is_turned_on(option: Any) -> bool:
    if isinstance(option, list):
        return any(map(_is_turned_on, option))
    if isinstance(option, dict):
        switches = (option[name] for name in ("mode", "enable", "enabled") if name in option)
        return option.get("id") not in _HARMLESS_PLUGINS and all(map(_is_turned_on, switches))
    return bool(option) and option != "off"


@lru_cache(maxsize=1024)
def _snake_case(key: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", key).lower()
