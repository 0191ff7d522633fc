"""The public side of a block: `as_of` opens one, and `Run` shows what happened in it."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, tzinfo
from typing import Any, Literal, TypeVar, Unpack, cast

from backsearch._block.binding import Opener, bind, decorate
from backsearch._block.block import Block, current_block, dated_block, enclosing_blocks
from backsearch._block.dates import require_within_block
from backsearch._block.failing import finish
from backsearch._block.settings import BlockOptions, BlockSettings
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._errors import BackSearchWarning, ConfigurationError, FatalError
from backsearch._models import Evidence, ToolCall, Usage
from backsearch._support.options import Dollars, parse_dollars

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class as_of:
    """Seal a run at a cutoff: as `with`, `async with` or a decorator.

        with as_of("2026-01-15") as run:
            agent.invoke(...)
        print(run.evidence, run.usage)

    Searches, fetches and pinned tools keep to the cutoff. Any other tool, connection or subprocess is a
    `LeakError`. So is reading a file from a later cutoff, and a request that would let a model search, read
    a later conversation or see the real date. An inner block inherits `strict` and the options listed after
    it, and cannot loosen a strict or an offline block.

    Args:
        value: The last moment that may be seen. A day means its end, and a time needs an offset or `tz`.
        tz: The time zone in which to read `value`. Default: UTC.
        on_error: With `"raise"`, a fatal error fails the block even if something swallows it. With
            `"record"`, it is only kept in `run.fatal_errors`.
        max_cost: The most dollars to spend on searches and fetches inside the block.
        sample: Which repetition of the same work this is, so that each has its own recorded replies.
        strict: `False` makes a survey: what would be refused is let through, listed and warned of.
        allowed_tools: Tools, or names of tools and programs, that may run unchecked, as with `trust_tool`.
        allowed_hosts: Hosts that may be called, such as `"pinecone.io"` or `"127.0.0.1:6333"`.
        blocked_hosts: Hosts to do without. The caller gets a connection error, and the block goes on.
        allowed_files: Files or folders that may be read, though a survey or a later block wrote them.
        allow_real_date: Whether a prompt may hold today's real date.
        web: A client, or `True` for the environment's source, that answers the program's own calls to
            `ddgs`, Tavily, Serper and Jina Reader in place of the live service.
        clock: Whether `datetime.now()`, `date.today()` and the like show the cutoff in this task or thread.
            `time.time()` stays real.
        pins: Tools and functions to pin for this block only. A key is a LangChain or LlamaIndex tool's name,
            or an import path such as `"fund.api:get_prices"`. A value is a dict of `pin_tool`'s options, or
            a text to return without running the tool.
        cache: An evidence file that records searches, pinned tools and model calls, and replays them.
            Default: `BACKSEARCH_CACHE`.
        offline: Whether a call that the file does not hold is a `CacheMissError`. Default:
            `BACKSEARCH_OFFLINE`.
    """

    def __init__(
        self,
        value: CutoffLike,
        *,
        tz: str | tzinfo | None = None,
        on_error: Literal["raise", "record"] = "raise",
        max_cost: Dollars | None = None,
        sample: int | None = None,
        **options: Unpack[BlockOptions],
    ) -> None:
        if on_error not in ("raise", "record"):
            raise ConfigurationError(f'on_error must be "raise" or "record", not {on_error!r}.')
        if sample is not None and (type(sample) is not int or sample < 0):
            raise ConfigurationError(f"sample must be a whole number, 0 or more, not {sample!r}.")
        cap = None if max_cost is None else parse_dollars(max_cost, "max_cost")
        settings = BlockSettings.read(Cutoff.parse(value, tz=tz), **options)
        self._opener = Opener(replace(settings, on_error=on_error, max_cost=cap, sample=sample))
        self._open_blocks: list[Block] = []

    def __enter__(self) -> "Run":
        block = self._opener.open()
        block.enter()
        self._open_blocks.append(block)
        return run_of(block)

    def __exit__(self, kind: object, error: BaseException | None = None, traceback: object = None) -> None:
        # Several tasks may be inside one object at once; a generator may be closed from another context.
        ours = (block for block in enclosing_blocks() if block in self._open_blocks)
        block = next(ours, None) or self._open_blocks[-1]
        self._open_blocks.remove(block)
        block.leave()
        finish(block, error)

    async def __aenter__(self) -> "Run":
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error)

    def __call__(self, function: F) -> F:
        return cast(F, decorate(self._opener, function))

    def bind(self, work: T) -> T:
        """Tie work to the cutoff, so that it runs in such a block on any thread and at any later time.

        Args:
            work: A callable, coroutine, iterator or async iterator.
        """
        return cast(T, bind(self._opener, work))

    def __repr__(self) -> str:
        return f"as_of({str(self._opener.settings.cutoff)!r})"


@contextmanager
def inner_block(cutoff: Cutoff, *, allowed_tools: Iterable[str] = ()) -> Iterator["Run"]:
    """Open a block of our own around one call. If it fails, so does the block that it is in."""
    require_within_block(cutoff)
    block = Block(BlockSettings(cutoff), parent=current_block())
    if allowed_tools:
        block.settings = replace(
            block.settings, allowed_tools=block.settings.allowed_tools.union(allowed_tools)
        )
    block.enter()
    try:
        yield run_of(block)
    except BaseException as error:
        block.leave()
        finish(block, error)
        raise
    block.leave()
    finish(block)


def current_run() -> "Run | None":
    """Return the run of the innermost `as_of` block, or `None` outside any."""
    block = dated_block()
    return None if block is None else run_of(block)


class Run:
    """What an `as_of` block yields. Its records include those of nested blocks and bound work."""

    def __init__(self, block: Block) -> None:
        self._block = block

    @property
    def as_of(self) -> Cutoff:
        """The block's cutoff."""
        return self._block.cutoff

    @property
    def strict(self) -> bool:
        """Whether the block refuses what could leak. If not, it is a survey."""
        return bool(self._block.settings.strict)

    @property
    def sample(self) -> int:
        """Which repetition of the same work this is, from 0. Each has its own recorded replies."""
        return (self._block.settings.sample_path or (0,))[-1]

    @property
    def instructions(self) -> str:
        """A sentence for a system prompt that gives the model the date."""
        return f"The current date is {self.as_of.label}, and nothing that happens after it is known yet."

    @property
    def evidence(self) -> list[Evidence]:
        """Every document served so far, in order."""
        return [
            Evidence(
                url=url,
                title=title,
                crawl_date=crawled,
                as_of=Cutoff(instant),
                query=query,
                sha256=digest,
                source=source,
                **dict(zip(("rows", "first_date", "last_date"), table, strict=False)),
            )
            for url, title, crawled, instant, query, digest, source, *table in list(self._block.evidence)
        ]

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Every call of a tool or retriever that the block has seen, in order."""
        return [ToolCall(*cast(Any, call)) for call in list(self._block.tool_calls)]

    @property
    def unpinned_tools(self) -> list[str]:
        """The names of the tools and retrievers that ran with nothing to hold them to the cutoff."""
        return list(self._block.unpinned_tools)

    @property
    def unpinned_calls(self) -> dict[str, str]:
        """Each name in `unpinned_tools`, with the file and line that first called it or else defines it."""
        return dict(self._block.unpinned_tools)

    @property
    def unpinned_hosts(self) -> dict[str, str]:
        """Each host that nothing vouched for, with the file and line that first called it."""
        return dict(self._block.unpinned_hosts)

    @property
    def trusted_hosts(self) -> list[str]:
        """The hosts that were called because `allowed_hosts` lists them."""
        return list(self._block.trusted_hosts)

    @property
    def blocked_hosts(self) -> list[str]:
        """The hosts in `blocked_hosts` that something tried to call."""
        return list(self._block.blocked_hosts)

    @property
    def unpinned_programs(self) -> dict[str, str]:
        """Each program that nothing vouched for, with the file and line that first started it."""
        return dict(self._block.unpinned_programs)

    @property
    def unpinned_files(self) -> dict[str, str]:
        """Each file that may hold later data, with the file and line that first read it."""
        return dict(self._block.unpinned_files)

    @property
    def written_files(self) -> list[str]:
        """The paths of the files that were written, which a block with an earlier cutoff may not read."""
        return list(self._block.written_files)

    @property
    def models(self) -> list[str]:
        """The names of the language models that were called, or answered from a cache."""
        return list(self._block.models)

    @property
    def model_dates(self) -> dict[str, date]:
        """For each model whose framework states one, the day by which its training had ended."""
        return dict(self._block.model_dates)

    @property
    def sources(self) -> list[Any]:
        """Each `backsearch.sources.Source` that was asked, once for each name and location."""
        return list(self._block.sources.values())

    @property
    def usage(self) -> Usage:
        """Requests, model calls and cost so far."""
        return self._block.ledger.usage

    @property
    def warnings(self) -> list[BackSearchWarning]:
        """Each distinct warning given so far."""
        return list(self._block.warnings.values())

    @property
    def fatal_errors(self) -> list[FatalError]:
        """Every fatal error so far, whoever caught it. After the tenth, they are copies with no traceback."""
        return list(self._block.fatal_errors)

    def bind(self, work: T) -> T:
        """Tie work to this run, so that it has the run's cutoff on any thread and at any later time.

        Args:
            work: A callable, coroutine, iterator or async iterator.
        """
        return cast(T, bind(Opener(replace(self._block.settings, max_cost=None), self._block), work))

    def cancel(self) -> None:
        """Stop work that is still going on in this block, such as a thread that has run past its time limit.

        From now on its searches, pinned tools and model calls raise `asyncio.CancelledError`, which an
        `except Exception` does not catch.
        """
        self._block.cancelled = True

    def __repr__(self) -> str:
        return f"<Run as_of={self._block.settings.cutoff}>"


def run_of(block: Block) -> Run:
    """Return the block's `Run`: the same object for as long as anyone holds it."""
    run = None if block.view is None else block.view()
    if run is None:
        run = Run(block)
        block.view = weakref.ref(run)
    return run
