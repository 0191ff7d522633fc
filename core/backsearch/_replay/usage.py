"""Counting a model's calls, tokens and cost in the enclosing blocks."""

from contextlib import suppress
from contextvars import copy_context
from decimal import Decimal

from backsearch._block import record_model, record_model_call


class ModelCall:
    """One call to a model, counted in the blocks that were open when it began.

    Both adapters make one for each call. Use it to count the calls of another SDK:

        call = ModelCall("gpt-4o")
        reply = ask_the_model()
        call.record(input_tokens=reply.usage.prompt_tokens, output_tokens=reply.usage.completion_tokens)

    Args:
        model: The name of the model that is asked.
    """

    def __init__(self, model: str) -> None:
        self._model = model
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
        name, cost = model or self._model, None
        # Some clients report zeros when the server reported nothing.
        if input_tokens and output_tokens is not None:
            tokens = {
                "input_tokens": input_tokens,
                "output_tokens": output_tokens,
                "cache_read_tokens": cache_read_tokens,
                "cache_write_tokens": cache_write_tokens,
            }
            cost = _list_price([name, self._model], tokens)
        self._context.run(record_model_call, name, input_tokens or 0, output_tokens or 0, cost)

    def record_replay(self, *, model: str | None = None) -> None:
        """Name the model of a reply that came from a cache. It counts as no call, and costs nothing.

        Args:
            model: The name that the reply gives.
        """
        self._context.run(record_model, model or self._model)


def _list_price(names: list[str], tokens: dict[str, int | None]) -> Decimal | None:
    """The price in dollars for the first of the names that genai-prices knows, from its bundled table."""
    try:
        import genai_prices
    except ModuleNotFoundError:
        return None
    for name in dict.fromkeys(names):
        # A ValueError means that the counts contradict each other.
        with suppress(LookupError, ValueError):
            return genai_prices.calc_price(genai_prices.Usage(**tokens), model_ref=name).total_price
    return None
