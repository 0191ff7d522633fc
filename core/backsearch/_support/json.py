"""Parsing JSON that someone else wrote, and that may not be JSON at all."""

import json
from typing import Any

from pydantic_core import from_json

from backsearch._support.options import encodable


def parse_json(content: bytes | str, *, keep_surrogates: bool = False) -> Any:
    """Return the JSON value, or `None` if there is none.

    Text that was cut inside an emoji holds half a surrogate pair. It is replaced, unless `keep_surrogates`.
    """
    try:
        return from_json(content)
    except (TypeError, ValueError):
        pass
    try:
        # Only this slower parser accepts half a pair, or a byte order mark.
        value = json.loads(content)
        return value if keep_surrogates else from_json(encodable(json.dumps(value, ensure_ascii=False)))
    except (RecursionError, ValueError):
        return None
