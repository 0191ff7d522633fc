"""The options of `pin_tool`, and the checks that refuse a wrong one before the tool is first called."""

from collections.abc import Callable, Mapping, Sequence
from datetime import time, timedelta, tzinfo
from typing import Any, Literal, TypedDict

from backsearch._cutoff import AsOf, Cutoff
from backsearch._dates import DateOrder
from backsearch._errors import ConfigurationError
from backsearch._pinning.dating import DateKey, Dating
from backsearch._pinning.hindsight import FieldRules
from backsearch._support.options import FilePath

Errors = tuple[type[Exception], ...]

# The options that work only beside another.
_NEEDS = {
    **dict.fromkeys(("date_value", "end_exclusive"), "date_arg"),
    **dict.fromkeys(("rows", "delay", "version_key"), "date_key"),
}


class PinOptions(TypedDict, total=False):
    """The keyword arguments of `pin_tool`, which explains them."""

    date_arg: str | Sequence[str] | None
    date_value: Callable[[Cutoff], object] | None
    end_exclusive: bool
    date_key: DateKey | None
    date_order: DateOrder | None
    rows: str | None
    tz: str | tzinfo | None
    known_at: str | time | None
    delay: str | timedelta | Literal[0] | None
    version_key: DateKey | None
    drop: str | Sequence[str] | None
    known_ahead: str | Sequence[str] | bool | None
    as_of: AsOf
    recoverable: type[Exception] | int | Sequence[type[Exception] | int]
    cache: FilePath | bool | None
    cache_key: str | None
    offline: bool | None


def check_options(name: str, options: Mapping[str, Any]) -> None:
    if unknown := sorted(options.keys() - PinOptions.__annotations__.keys()):
        raise TypeError(f"pin_tool() got an unexpected keyword argument {unknown[0]!r}")
    given = {option for option, value in options.items() if value is not None and value is not False}
    if not given & {"date_arg", "date_key"}:
        raise ConfigurationError(
            f"Say how to pin {name!r}: date_arg= names the argument that takes its last date, and date_key= "
            "the field that dates its rows. For a tool that has no dates, use trust_tool()."
        )
    for option, needed in _NEEDS.items():
        if option in given and needed not in given:
            raise ConfigurationError(f"{option}= has no effect without {needed}=.")
    for option in given & {"rows", "cache_key"}:
        if not (isinstance(options[option], str) and options[option]):
            raise ConfigurationError(f"{option} must be a name, not {options[option]!r}.")
    if "offline" in given and "cache" not in given:
        raise ConfigurationError(
            "offline=True needs cache=, the file to replay from. Or give both to as_of()."
        )
    if "date_value" in given and not callable(options["date_value"]):
        raise ConfigurationError("date_value must be a function of the cutoff.")
    if "as_of" in given and not callable(options["as_of"]):
        Cutoff.parse(options["as_of"])


def read_names(options: Mapping[str, Any], option: str) -> tuple[str, ...]:
    given = options.get(option)
    names = () if given is None else tuple(given) if isinstance(given, list | tuple | set) else (given,)
    if not all(isinstance(name, str) and name for name in names) or (
        option == "date_arg" and given in ([], ())
    ):
        raise ConfigurationError(f"{option} must be a name or a list of names, not {given!r}.")
    return names


def read_recoverable(given: Any) -> tuple[Errors, tuple[int, ...]]:
    """Return the exception classes and the HTTP statuses that `recoverable=` lists."""
    listed = tuple(given) if isinstance(given, list | tuple | set) else (given,)
    errors = tuple(each for each in listed if isinstance(each, type) and issubclass(each, Exception))
    statuses = tuple(each for each in listed if isinstance(each, int) and 400 <= each < 600)
    if len(errors) + len(statuses) < len(listed):
        raise ConfigurationError(
            "recoverable must be an exception class, an HTTP status such as 403, or a list of those, "
            f"not {given!r}."
        )
    return errors, statuses


def read_field_rules(name: str, dating: Dating, options: Mapping[str, Any]) -> FieldRules:
    drop, known_ahead = read_names(options, "drop"), options.get("known_ahead")
    if needed := [key for key in drop if key in dating.keys]:
        raise ConfigurationError(
            f"drop= cannot take {needed[0]!r}, since a replay checks each row's date again."
        )
    names = () if isinstance(known_ahead, bool) else read_names(options, "known_ahead")
    return FieldRules(name, dating, drop, names, allows_any_date=known_ahead is True)
