"""Keeping users' keys out of what they share: reports, journals and the evidence file.

`remove_secrets` is for data, where hiding too much would change a result, so it removes only credentials.
`scrub` and `hide_secrets` are for errors and arguments, and also hide whatever might be one.
"""

import base64
import json
import operator
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote, unquote

T = TypeVar("T")

HIDDEN = "***"

# "sort_key", "max_tokens" and "stop_token" are no secrets, so "key" and "token" need the right word in front.
_SECRET_NAME = re.compile(
    r"""(.*_)?(
        (api|app|access|account|secret|private|subscription|license|client|consumer|service|auth)_?key(_id)?
        | (api|app|access|auth|authorization|ad|bearer|bot|hf|hub|id|oauth|refresh|security|session)_?token
        | (github|gitlab|slack|user|private)_?token
        | secret | password | passwd | passphrase | credentials? | authorization | cookie | signature
    )
    | key | token | auth | appid | sig | pwd | jwt""",
    re.VERBOSE,
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]")
_URL_PASSWORD = re.compile(r"(?<=://)[^/@\s]+(?=@)")
_SCHEME_AND_TOKEN = re.compile(r"\b((?:Bearer|Basic) )(?=[a-zA-Z]*[0-9=_.-][\w=])[\w.~+/=-]{8,}")
_WELL_KNOWN_KEY = re.compile(r"(?<![\w/.-])(sk-|AIza|hf_|gsk_|xai-|ghp_|tvly-)(?=[\w-]*\d)[\w-]{16,}")
# The name in `?name=`, `name='`, `"name": "` and their like. In prose, "the key: rates" is left alone.
_NAMED = re.compile(r"""(?<![\w.-])([\w.-]{3,60})(?:=(?!=)|%3[Dd]|\\?["']\s?:\s?(?=\\?["']))(\\?["'])?""")
# Each of the four patterns above needs one of these, and most text has none.
_MAY_HOLD_SECRET = re.compile(r"[=:%_-]|Bearer |Basic |AIza")
_BARE_VALUE = re.compile(r"""[^\s&"'<>,;)\\#]+""")
_QUOTED_VALUE = re.compile(r"""[^"'\\\n]+""")
_QUERY_PARAMETER = re.compile(r"""(?:[?&]|&amp;|\\u0026)([\w.-]{3,60})=([^\s&"'`<>,;|)\]}\\#]+)""")
_USER_AND_PASSWORD = re.compile(r"""://[^/@\s:"']*:([^/@\s"']+)@""")
_RANDOM_PATH_SEGMENT = re.compile(r"/((?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z0-9]{20,})(?=[/?]|$)")
# As in a command: `X-Api-Key: abc`, `--api-key abc`, or those two words as items of a list.
_HEADER_OR_FLAG = re.compile(r"""(?<![\w-])-{0,2}(\w[\w-]{2,60})(?:: ?| |', ')(?=([\w.~+/=-]{16,}))""")
# Letters and digits together, but not the address of a coin's contract.
_KEY_SHAPE = re.compile(r"(?!0x)(?=.*\d)(?=.*[a-zA-Z])[\w.~+/=%-]{16,}")

_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_AMBIGUOUS_NAMES = ("key", "token", "signature", "sig", "auth", "appid", "cookie")

# A shorter value could be an ordinary word or number. `not-needed` is a common key.
_SHORTEST_IN_DATA = 16
_SHORTEST_IN_ERRORS = 8
_MOST_REMEMBERED = 128
_LONGEST_REMEMBERED = 4096

# What recent requests carried, each with the time when it was last sent.
_sent_credentials: dict[str, float] = {}
_sent_lookalikes: dict[str, float] = {}
"""Values under an ambiguous name, which only look like credentials. A coin's address in `?token=` is one."""
_sent_path_segments: dict[str, float] = {}


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether an argument, header, query parameter or variable of this name usually holds a credential."""
    return _SECRET_NAME.fullmatch(_WORD_BREAK.sub("_", name).lower()) is not None


def is_credential_name(name: str) -> bool:
    """Whether the name leaves no doubt. A `token` may be a coin's, and a `key` may name a series."""
    return is_secret_name(name) and name not in ("key", "token", "signature")


def is_credential(name: str, value: str) -> bool:
    """Whether a query parameter is a credential. Under a name that may mean anything, its value decides."""
    if name.lower() in _AMBIGUOUS_NAMES:
        return _KEY_SHAPE.fullmatch(value) is not None
    return is_secret_name(name)


def remember_credentials(url: str, headers: Mapping[Any, Any] | Iterable[tuple[Any, Any]] = ()) -> None:
    """Remember the credentials in a request, so that they are hidden wherever they turn up later.

    Header names and values may be text or bytes.
    """
    for name, value in headers.items() if hasattr(headers, "items") else headers:
        if _is_credential_header(name):
            for credential in _credentials_in_header(_to_text(value)):
                _remember(credential)
    for name, value in _QUERY_PARAMETER.findall(url):
        if is_credential(name, value):
            memory = _sent_lookalikes if name.lower() in _AMBIGUOUS_NAMES else _sent_credentials
            _remember(value, memory)
            _remember(unquote(value), memory)
    if login := _USER_AND_PASSWORD.search(url):
        _remember(login[1])
    # Some services take their key in the path, where it looks like an id. So only errors lose it.
    for segment in _RANDOM_PATH_SEGMENT.findall(url):
        _remember(segment, _sent_path_segments)


def _to_text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


@lru_cache(maxsize=512)
def _is_credential_header(name: object) -> bool:
    text = _to_text(name).lower()
    # A cookie may hold ordinary words, and an idempotency key is new in each request.
    if text == "cookie" or "idempotency" in text or "websocket" in text:
        return False
    return is_secret_name(text) or text.endswith(("-key", "-token"))


@lru_cache(maxsize=_MOST_REMEMBERED)
def _credentials_in_header(value: str) -> list[str]:
    """Return the credential in a value such as `Bearer abc`, in each spelling that an error might quote."""
    scheme, _, token = value.strip().rpartition(" ")
    if " " in scheme:  # a signature with several parts, which is good for one request only
        return []
    found = [token, quote(token, safe="")]
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(token).decode().partition(":")
            found.append(password or user)
    return list(dict.fromkeys(found))


def _remember(value: str, memory: dict[str, float] = _sent_credentials) -> None:
    if _SHORTEST_IN_DATA <= len(value) <= _LONGEST_REMEMBERED:
        memory[value] = time.monotonic()
    if len(memory) > _MOST_REMEMBERED:
        by_age = sorted(memory.copy().items(), key=operator.itemgetter(1))
        for old, _ in by_age[: _MOST_REMEMBERED // 2]:
            memory.pop(old, None)


def remove_secrets(value: T, *, only_certain: bool = False) -> T:
    """Return a tool's answer or a prompt with each credential replaced by `***`.

    It looks in text, and in dicts, lists and tuples at any depth. A value that holds no credential is
    returned itself, not a copy. With `only_certain`, what merely looks like a credential is kept.
    """
    return cast(T, _map_text(value, secret_remover(only_certain=only_certain)))


def remove_credentials_from_json(text: str, *, only_certain: bool = False) -> str:
    """Replace the credentials of the environment and of recent requests in the strings of a JSON text."""
    escaped = (json.dumps(each)[1:-1] for each in _known_credentials(only_certain))
    found = [each for each in escaped if each in text]
    return _JSON_STRING.sub(lambda string: _replace_all(string[0], found), text) if found else text


def secret_remover(known: Iterable[str] = (), *, only_certain: bool = False) -> Callable[[str], str]:
    """Return a function that does to one text what `remove_secrets` does, for use on many texts."""
    given = (each for each in known if len(each) >= _SHORTEST_IN_DATA)
    credentials = [*given, *_known_credentials(only_certain)]

    def hide_parameter(parameter: re.Match[str]) -> str:
        name, value = parameter.groups()
        is_hidden = is_credential(name, value) and not (only_certain and name.lower() in _AMBIGUOUS_NAMES)
        return parameter[0].removesuffix(value) + HIDDEN if is_hidden else parameter[0]

    def remove(text: str) -> str:
        if len(text) >= _SHORTEST_IN_DATA:
            text = _replace_all(text, credentials)
        if "=" in text:
            text = _QUERY_PARAMETER.sub(hide_parameter, text)
        return _USER_AND_PASSWORD.sub(f"://{HIDDEN}@", text) if "@" in text else text

    return remove


def _known_credentials(only_certain: bool) -> list[str]:
    return [*_read_environment().credentials, *_sent_credentials, *(() if only_certain else _sent_lookalikes)]


def _map_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return value if (changed := change(value)) == value else changed
    if isinstance(value, dict):
        items = {name: _map_text(each, change) for name, each in value.items()}
        return value if all(map(operator.is_, items.values(), value.values())) else items
    if type(value) in (list, tuple):
        members = type(value)(_map_text(each, change) for each in value)
        return value if all(map(operator.is_, members, value)) else members
    return value


def scrub(text: str, known: Iterable[str] = ()) -> str:
    """Return a URL, message or traceback with whatever might be a credential replaced by `***`.

    That is found by its shape, by the name before it, or by being in `known`, in the environment or in a
    recent request.
    """
    labelled = [
        value
        for name, value in _HEADER_OR_FLAG.findall(text)
        if _is_credential_header(name) and _KEY_SHAPE.fullmatch(value)
    ]
    return scrub_for_key(
        text, [*known, *labelled, *_sent_credentials, *_sent_lookalikes, *_sent_path_segments]
    )


def scrub_for_key(text: str, known: Iterable[str] = ()) -> str:
    """Like `scrub`, but ignore recent requests, so that a stored key or hash is the same in every run."""
    secrets = (*known, *_read_environment().possible_secrets)
    text = _replace_all(text, (each for each in secrets if len(each) >= _SHORTEST_IN_ERRORS))
    if not _MAY_HOLD_SECRET.search(text):
        return text
    text = _SCHEME_AND_TOKEN.sub(rf"\1{HIDDEN}", _URL_PASSWORD.sub(HIDDEN, text))
    text = _WELL_KNOWN_KEY.sub(HIDDEN, text)
    kept, done = [], 0
    for named in _NAMED.finditer(text):
        if named.start() >= done and is_secret_name(named[1]):
            value = (_QUOTED_VALUE if named[2] else _BARE_VALUE).match(text, named.end())
            if value:
                kept += [text[done : value.start()], HIDDEN]
                done = value.end()
    return "".join([*kept, text[done:]])


def hide_secrets(value: Any) -> Any:
    """Return arguments or settings with `***` under each secret's name, and all other text scrubbed."""
    if isinstance(value, str):
        return scrub(value)
    if isinstance(value, Mapping):
        return {
            name: HIDDEN if each is not None and is_secret_name(str(name)) else hide_secrets(each)
            for name, each in value.items()
        }
    return [hide_secrets(each) for each in value] if isinstance(value, list | tuple) else value


def _replace_all(text: str, secrets: Iterable[str]) -> str:
    # The longest goes first, since one secret may be part of another.
    for secret in sorted((each for each in secrets if each in text), key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


class _Environment(NamedTuple):
    variables: Mapping[Any, Any]
    possible_secrets: list[str]
    credentials: list[str]


_environment = _Environment({}, [], [])


def _read_environment() -> _Environment:
    """Return the secrets in the environment, which is read again only when it has changed."""
    global _environment
    # Comparing the undecoded variables copies nothing, and this runs at every tool call.
    variables = getattr(os.environ, "_data", os.environ)
    if variables != _environment.variables:
        snapshot = dict(variables)
        # A variable such as GOOGLE_APPLICATION_CREDENTIALS holds a path, and PWD is the working folder.
        found = {
            name: value.strip()
            for name, value in os.environ.copy().items()
            if name != "PWD"
            and (name.endswith(("_KEY", "_TOKEN")) or is_secret_name(name))
            and not value.strip().startswith("/")
        }
        credentials = [
            value
            for name, value in found.items()
            if len(value) >= _SHORTEST_IN_DATA and (is_secret_name(name) or _KEY_SHAPE.fullmatch(value))
        ]
        _environment = _Environment(snapshot, list(found.values()), credentials)
    return _environment
