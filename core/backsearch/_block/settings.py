"""A block's options, and how an inner block inherits them."""

import os
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack, cast
from urllib.parse import urlsplit

from backsearch._cutoff import Cutoff
from backsearch._errors import ConfigurationError
from backsearch._support.domains import host_of, within
from backsearch._support.options import CACHE_VARIABLE, FilePath, read_cache, read_offline

if TYPE_CHECKING:
    from backsearch._client import BackSearchClient

Pins = Mapping[str, Mapping[str, Any] | str]
"""For each tool's name or function's import path, `pin_tool`'s options or a text to return instead."""


class BlockOptions(TypedDict, total=False):
    """The options that `as_of`, backtests and episodes share. `as_of` explains them."""

    strict: bool | None
    allowed_tools: Iterable[object] | None
    allowed_hosts: Iterable[str] | None
    blocked_hosts: Iterable[str] | None
    allowed_files: Iterable[FilePath] | FilePath | None
    allow_real_date: bool
    web: "BackSearchClient | bool | None"
    clock: bool
    pins: Pins | None
    cache: FilePath | bool | None
    offline: bool | None


@dataclass(frozen=True)
class Host:
    """An entry of `allowed_hosts` or `blocked_hosts`: a domain with its subdomains, or an address."""

    name: str
    port: int | None

    @classmethod
    def parse(cls, value: object) -> Self:
        text = value.strip().lstrip("*.") if isinstance(value, str) else ""
        if "://" not in text:
            is_bare_ipv6 = text.count(":") > 1 and "[" not in text
            text = f"http://[{text}]" if is_bare_ipv6 else f"http://{text}"
        try:
            name, port = host_of(text), urlsplit(text).port
        except ValueError:
            name = ""
        if not name or " " in name:
            raise ConfigurationError(
                f"{reprlib.repr(value)} is not a host. Write it like example.com or 127.0.0.1:8000."
            )
        return cls(name, port)

    def matches(self, host: str, port: int) -> bool:
        return self.port in (None, port) and within(host, [self.name])


@dataclass(frozen=True)
class BlockSettings:
    """The options of a block. An option that is `None` is filled in each time the block is entered."""

    cutoff: Cutoff
    on_error: Literal["raise", "record"] = "raise"
    max_cost: Decimal | None = None
    strict: bool | None = None
    allowed_tools: frozenset[str] = frozenset()
    allowed_hosts: frozenset[Host] = frozenset()
    blocked_hosts: frozenset[Host] = frozenset()
    allowed_files: frozenset[Path] = frozenset()
    allow_real_date: bool = False
    web: "BackSearchClient | Literal[True] | None" = None
    clock: bool = False
    pins: Pins = field(default_factory=dict, hash=False)
    cache: Path | None = None
    inherits_cache: bool = True
    """Whether no `cache=` was given, so that the outer block or the environment decides."""
    offline: bool | None = None
    sample: int | None = None
    sample_path: tuple[int, ...] | None = None
    """The sample numbers of this block and those around it, outermost first."""

    @classmethod
    def read(cls, cutoff: Cutoff, **options: Unpack[BlockOptions]) -> Self:
        """Return the settings for the options that a user gave, and refuse any that is wrong."""
        if unknown := sorted(options.keys() - BlockOptions.__annotations__.keys()):
            raise TypeError(f"as_of() got an unexpected keyword argument {unknown[0]!r}")
        strict, cache, offline = options.get("strict"), options.get("cache"), options.get("offline")
        path = _evidence_file(None if cache is True else cache) if cache else None
        if cache and path is None:
            raise ConfigurationError(
                f'cache=True needs {CACHE_VARIABLE}. Or give a path, such as "evidence.db".'
            )
        return cls(
            cutoff,
            strict=None if strict is None else bool(strict),
            allowed_tools=frozenset(map(tool_name, _listed(options.get("allowed_tools")))),
            allowed_hosts=frozenset(map(Host.parse, _listed(options.get("allowed_hosts")))),
            blocked_hosts=frozenset(map(Host.parse, _listed(options.get("blocked_hosts")))),
            allowed_files=frozenset(map(_real_path, _listed(options.get("allowed_files")))),
            allow_real_date=bool(options.get("allow_real_date")),
            web=_read_web(options.get("web")),
            clock=_read_clock(options.get("clock")),
            pins=_read_pins(options.get("pins")),
            cache=path,
            inherits_cache=cache is None,
            offline=None if offline is None else bool(offline),
        )

    @property
    def samples(self) -> tuple[int, ...]:
        """The sample numbers under which replies are recorded. Sample 0 is the same as no sample."""
        path = self.sample_path or ()
        while path and path[-1] == 0:
            path = path[:-1]
        return path

    def as_outermost(self) -> Self:
        """Return the settings of an outermost block, with the defaults and the environment filled in."""
        cache = _evidence_file(None) if self.inherits_cache else self.cache
        if self.offline and self.sample_path is None and cache is None:
            raise ConfigurationError(
                f"offline=True needs a file to replay. Pass cache= or set {CACHE_VARIABLE}."
            )
        return replace(
            self,
            strict=self.strict is not False,
            cache=cache,
            inherits_cache=False,
            offline=read_offline(self.offline),
            sample_path=self._sample_path_below(()),
        )

    def inside(self, outer: "BlockSettings") -> Self:
        """Return the settings of a nested block, which cannot loosen a strict or offline outer one."""
        # Inside a strict block, the inner block's `allowed_` options are ignored.
        own = outer if outer.strict else self
        return replace(
            self,
            cutoff=outer.cutoff if self.cutoff == outer.cutoff and not self.cutoff.zone else self.cutoff,
            strict=bool(self.strict or outer.strict),
            allowed_tools=outer.allowed_tools | own.allowed_tools,
            allowed_hosts=outer.allowed_hosts | own.allowed_hosts,
            blocked_hosts=outer.blocked_hosts | self.blocked_hosts,
            allowed_files=outer.allowed_files | own.allowed_files,
            allow_real_date=outer.allow_real_date or own.allow_real_date,
            web=self.web or outer.web,
            clock=self.clock or outer.clock,
            # A new pin only narrows what a tool returns, but a changed one could widen it.
            pins={**self.pins, **outer.pins} if outer.strict else {**outer.pins, **self.pins},
            cache=outer.cache if self.inherits_cache else self.cache,
            inherits_cache=False,
            offline=bool(self.offline or outer.offline),
            sample_path=self._sample_path_below(outer.sample_path or ()),
        )

    def _sample_path_below(self, outer: tuple[int, ...]) -> tuple[int, ...]:
        if self.sample_path is not None:  # bound work keeps that of its run
            return self.sample_path
        return outer if self.sample is None else (*outer, self.sample)


def tool_name(tool: Any) -> str:
    """Return the name of a framework's tool, a function, a class, or a provider's tool given as a dict."""
    if isinstance(tool, str):
        return tool
    if isinstance(tool, dict):
        # Providers name their own tools by "name", by "type", or by the dict's only key.
        described = tool.get("function") or tool
        return str(described.get("name") or described.get("type") or next(iter(described), ""))
    if isinstance(tool, type):
        return tool.__name__
    names = (getattr(holder, "name", None) for holder in (tool, getattr(tool, "metadata", None)))
    return str(next(filter(None, names), None) or getattr(tool, "__name__", type(tool).__name__))


def _listed(values: Iterable[object] | FilePath | None) -> list[object]:
    if values is None:
        return []
    return [values] if isinstance(values, str | os.PathLike) else list(values)


def _read_web(web: Any) -> "BackSearchClient | Literal[True] | None":
    if web is None or isinstance(web, bool):
        return web or None
    # By name, because the client's module imports this one.
    if not any(kind.__name__ == "BackSearchClient" for kind in type(web).__mro__):
        raise ConfigurationError(
            f"web takes a client or True, not {type(web).__name__}. Pass web=BackSearchClient(source=...)."
        )
    return cast("BackSearchClient", web)


def _read_clock(clock: object) -> bool:
    if clock not in (None, True, False):
        raise ConfigurationError(
            f"clock takes True or False, not {reprlib.repr(clock)}. The clock shows the block's own date."
        )
    return bool(clock)


def _read_pins(pins: object) -> Pins:
    if pins is None:
        return {}
    example = 'pins={"get_prices": {"date_arg": "end_date"}, "get_profile": "Not available."}'
    if not isinstance(pins, Mapping):
        raise ConfigurationError(f"pins takes a dict, not {type(pins).__name__}. For example, {example}.")
    for name, pin in pins.items():
        if not name or not isinstance(name, str) or not isinstance(pin, str | Mapping):
            raise ConfigurationError(
                f"The pin for {reprlib.repr(name)} must map a tool's name or a function's import path to "
                f"pin_tool's options or to a text. For example, {example}."
            )
    return {name: pin if isinstance(pin, str) else dict(pin) for name, pin in pins.items()}


def _real_path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise ConfigurationError(f"allowed_files takes files and folders, not {reprlib.repr(given)}.")
    return Path(given).expanduser().resolve()


def _evidence_file(given: FilePath | None) -> Path | None:
    path = read_cache(given)
    return path if isinstance(path, Path) else None
