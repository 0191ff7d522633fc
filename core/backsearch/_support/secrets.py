"""Keeping users' keys out of what they share: reports, journals and the evidence file."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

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
_BARE_VALUE = re.compile(r"""[^\s&"'<>,;)\\#]+""")
_QUOTED_VALUE = re.compile(r"""[^"'\\\n]+""")
# A shorter value could be an ordinary word or number.
_SHORTEST_KNOWN_SECRET = 8


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether an argument, header, query parameter or variable of this name usually holds a credential."""
    return _SECRET_NAME.fullmatch(_WORD_BREAK.sub("_", name).lower()) is not None


def scrub(text: str, known: Iterable[str] = ()) -> str:
    """A URL, message or traceback with its credentials replaced by `***`.

    They are found by their shape, by the name before them, or by being in `known` or in the environment.
    """
    secrets = {each for each in (*known, *_in_environment()) if len(each) >= _SHORTEST_KNOWN_SECRET}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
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
    """Arguments or settings as they may be shown: `***` under a secret's name, and other text scrubbed."""
    if isinstance(value, str):
        return scrub(value)
    if isinstance(value, Mapping):
        return {
            name: HIDDEN if each is not None and is_secret_name(str(name)) else hide_secrets(each)
            for name, each in value.items()
        }
    return [hide_secrets(each) for each in value] if isinstance(value, list | tuple) else value


def _in_environment() -> list[str]:
    # This runs at every tool call, and decoding the environment takes far longer than comparing it.
    return _secrets_in(tuple(getattr(os.environ, "_data", os.environ).items()))


@lru_cache(maxsize=1)
def _secrets_in(version_of_environment: object) -> list[str]:
    # A variable such as GOOGLE_APPLICATION_CREDENTIALS holds a path, and PWD is the working folder.
    values = (
        os.environ.get(name, "").strip()
        for name in os.environ
        if name != "PWD" and (name.endswith(("_KEY", "_TOKEN")) or is_secret_name(name))
    )
    return [value for value in values if not value.startswith("/")]
