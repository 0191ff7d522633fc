"""Counting a model's calls, tokens and cost in the enclosing blocks, each call once.

The gateway counts what goes over HTTP. A framework reports the same calls, and those of models that run in
the process, so a `RequestListener` tells it whether the gateway has counted each one already.
"""

import itertools
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar, copy_context
from decimal import Decimal
from functools import partial
from typing import Any

from backsearch._block.calls import is_in_block, report_tool_call
from backsearch._block.records import record_model, record_model_call

_PROVIDER_ADVICE = (
    "A stored reply was made with it, by the model's provider. Record again without it, in another file, or "
    "list that name in as_of(allowed_tools=...) if it cannot read today's web."
)

_ticks = itertools.count(1)
_listeners: ContextVar[tuple["weakref.ref[RequestListener]", ...]] = ContextVar(
    "backsearch_listeners", default=()
)
_latest_request: ContextVar[int] = ContextVar("backsearch_latest_model_request", default=0)


class RequestListener:
    """Is told of each HTTP request to a model that this context makes, until it is closed.

    Args:
        is_cache: Whether its owner is a model wrapper, which will store the reply.
    """

    def __init__(self, *, is_cache: bool = False) -> None:
        self.is_cache = is_cache
        self.is_open = True
        self.saw_request = False
        self.searches: list[str] = []
        self._start = next(_ticks)
        _listeners.set(tuple(map(weakref.ref, (*open_listeners(), self))))

    def close(self) -> None:
        # A stream's request is sent where the stream is read, which may be in another context.
        self.saw_request |= _latest_request.get() > self._start
        self.is_open = False


def open_listeners() -> list[RequestListener]:
    return [listener for each in _listeners.get() if (listener := each()) is not None and listener.is_open]


def note_request(searches: Sequence[str]) -> None:
    """Tell the listeners about a request that the gateway counts, and of the searches that it asks for."""
    _latest_request.set(next(_ticks))
    for listener in open_listeners():
        listener.saw_request = True
        listener.searches += searches


def report_searches(names: Iterable[str]) -> None:
    """Report the provider's searches behind a cached reply, just as a real request would report them."""
    for name in dict.fromkeys(names):
        report_tool_call(name, "tool", "unpinned", "", advice=_PROVIDER_ADVICE)
        for listener in open_listeners():
            listener.searches.append(name)


class ModelCall:
    """One call to a model, counted in the blocks that were open when it began.

    A block counts calls over HTTP by itself, and this never counts one twice. Use it for a model of your own:

        call = ModelCall("my-model")
        reply = ask_the_model()
        call.record(input_tokens=reply.prompt_tokens, output_tokens=reply.completion_tokens)

    Args:
        model: The name of the model that is asked.
    """

    def __init__(self, model: str) -> None:
        self._model = model
        self._listener = RequestListener()
        # A stream may be read to its end in another thread, or after the block.
        self._context = copy_context()

    def record(
        self,
        *,
        model: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
    ) -> None:
        """Count a call that was really made. Without both token counts or a price, its cost is unknown.

        Args:
            model: The name that the reply gives, which is often more exact than the one asked for.
            input_tokens: All the tokens of the prompt, those in the provider's prompt cache included.
            output_tokens: All the tokens generated, reasoning included.
            cache_read_tokens: How many of the input tokens were read from the provider's prompt cache.
            cache_write_tokens: How many of the input tokens were written to it.
        """
        self._listener.close()
        if self._listener.saw_request:
            return
        self.record_replay(model=model)
        cost = None
        # Some clients report zeros when the server reported nothing.
        if input_tokens and output_tokens is not None and self._context.run(is_in_block):
            import genai_prices  # here and below, since loading its table is slow

            usage = genai_prices.Usage(
                input_tokens=input_tokens,
                output_tokens=output_tokens,
                cache_read_tokens=cache_read_tokens,
                cache_write_tokens=cache_write_tokens,
            )
            cost = _list_price(usage, [model or self._model, self._model])
        self._context.run(record_model_call, lambda: (input_tokens or 0, output_tokens or 0, cost))

    def record_replay(self, *, model: str | None = None, searches: Iterable[str] = ()) -> None:
        """Name the model of a reply that came from a cache. It counts as no call, and costs nothing.

        Args:
            model: The name that the reply gives.
            searches: The provider's own tools that the call offered. They count as unpinned tools.
        """
        self._listener.close()
        report_searches(name for name in searches if name not in self._listener.searches)
        for name in (self._model, model or self._model):
            self._context.run(record_model, name)


def count_reply(
    reply: Mapping[str, Any], readers: Sequence[tuple[str, str]], names: Sequence[str], url: str
) -> None:
    """Count a reply in the enclosing blocks, by the usage that it reports.

    Args:
        reply: Its JSON, or for a stream what its events add up to.
        readers: The formats that the usage may be in, as genai-prices' providers and API flavors.
        names: The model's names, the most exact first.
        url: Where the request went. A reseller has its own prices.
    """
    # The bill is worked out later, and need not keep the reply's choices or vectors until then.
    small = {name: value for name, value in reply.items() if not isinstance(value, list)}
    record_model_call(partial(_bill, small, readers, names, url))


def _bill(
    reply: Mapping[str, Any], readers: Sequence[tuple[str, str]], names: Sequence[str], url: str
) -> tuple[int, int, Decimal | None]:
    """Return a reply's input tokens, output tokens and dollars."""
    inner = reply["usage"] if isinstance(reply.get("usage"), dict) else {}
    listed = inner.get("iterations")
    steps = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    if all(step.get("type") == "message" for step in steps):
        return _bill_of_step(reply, readers, names, url)
    # Anthropic's totals leave out its other steps, such as compaction, and a step may have its own model.
    tiers = {name: inner.get(name) for name in ("service_tier", "speed")}
    bills = [
        _bill_of_step(
            {"usage": tiers | step}, readers, [str(step["model"])] if step.get("model") else names, url
        )
        for step in steps
    ]
    if not any(step.get("type") in ("message", "fallback_message") for step in steps):
        bills.append(_bill_of_step(reply, readers, names, url))
    tokens_in, tokens_out, costs = zip(*bills, strict=True)
    return sum(tokens_in), sum(tokens_out), None if None in costs else Decimal(sum(costs))


def _bill_of_step(
    reply: Mapping[str, Any], readers: Sequence[tuple[str, str]], names: Sequence[str], url: str
) -> tuple[int, int, Decimal | None]:
    usage = next(_read_usage(reply, readers, url), None)
    if usage is None:
        return 0, 0, None
    inner = reply["usage"] if isinstance(reply.get("usage"), dict) else {}
    tiers = {name: tier for name in ("service_tier", "speed") if (tier := reply.get(name) or inner.get(name))}
    tokens_in, tokens_out = (int(usage.reported_value(name)) for name in ("input_tokens", "output_tokens"))
    return tokens_in, tokens_out, _list_price(usage, names, url, tiers) if tokens_in else None


def _read_usage(reply: Mapping[str, Any], readers: Sequence[tuple[str, str]], url: str) -> Iterator[Any]:
    import genai_prices

    # With a model's name that it does not know, genai-prices would not give the tokens either.
    nameless = {name: value for name, value in reply.items() if name not in ("model", "modelVersion")}
    for provider, flavor in readers:
        for whose in ({"provider_api_url": _without_query(url)}, {"provider_id": provider}):
            with suppress(LookupError, TypeError, ValueError):
                yield genai_prices.extract_usage(nameless, api_flavor=flavor, **whose).usage


def _list_price(
    usage: Any, names: Sequence[str], url: str = "", tiers: Mapping[str, Any] | None = None
) -> Decimal | None:
    """Return the price in dollars from genai-prices' table: the host's own, or else the model maker's."""
    import genai_prices

    bare = [name.removeprefix("models/").rpartition("/models/")[2] for name in dict.fromkeys(names)]
    sellers: list[dict[str, Any]] = [{"provider_api_url": _without_query(url)}, {}]
    # "maker/model" is how OpenRouter and LiteLLM name a model, and "maker.model" how Bedrock does.
    sellers += [{"provider_id": seller} for seller in ("openai", "openrouter", "litellm", "aws")]
    for seller, name in itertools.product(sellers, bare):
        # A ValueError means that the counts contradict each other.
        with suppress(LookupError, ValueError):
            return Decimal(genai_prices.calc_price(usage, name, price_context=tiers, **seller).total_price)
    return None


def _without_query(url: str) -> str:
    """Return the URL without its query, which may hold a key. genai-prices keeps each URL that it sees."""
    return url.partition("?")[0]
