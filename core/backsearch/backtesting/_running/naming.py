"""The default name of a run."""

import functools
import zlib
from collections.abc import Iterable

_PLAIN = (str, int, float, type(None))


def name_of(forecaster: object) -> str:
    """The default name of a run. Partials and lambdas get a digest of their plain values as well."""
    if isinstance(forecaster, functools.partial) and not hasattr(forecaster, "__qualname__"):
        keywords = [part for pair in sorted(forecaster.keywords.items()) for part in pair]
        return name_of(forecaster.func) + _digest([*forecaster.args, *keywords])
    named = forecaster if hasattr(forecaster, "__qualname__") else type(forecaster)
    name = f"{named.__module__}:{named.__qualname__}"
    if name.endswith("<lambda>") and (code := getattr(forecaster, "__code__", None)):
        return name + _digest([*code.co_names, *code.co_freevars, *code.co_consts])
    return name


def _digest(values: Iterable[object]) -> str:
    plain = [value for value in values if isinstance(value, _PLAIN)]
    return f"#{zlib.crc32(ascii(plain).encode()):08x}"
