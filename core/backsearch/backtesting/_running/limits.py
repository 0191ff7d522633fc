"""Holding a run to `max_cost` and `max_model_cost`, over all calls with its folder."""

from decimal import Decimal

from backsearch import BudgetExceededError, ConfigurationError, FatalError, Usage

NO_MODEL_CALLS = (
    "max_model_cost may not hold, since the first cell ended with no model call counted. Calls are counted "
    "only through LangChain or LlamaIndex, once langchain_backsearch or llama_index_backsearch is imported."
)


def budget_left(max_cost: Decimal | None, spent: Usage) -> Decimal | None:
    """What may still go on searches and fetches. An unanswered request may have been billed, so it counts."""
    return None if max_cost is None else max(max_cost - spent.cost - spent.unanswered_cost, Decimal(0))


def max_cost_error(max_cost: Decimal, spent: Usage) -> BudgetExceededError:
    """The block's own error gives what was left of the cap, and not the figure that the user set."""
    unanswered = f", and up to ${spent.unanswered_cost:.3f} more on unanswered requests"
    return BudgetExceededError(
        f"A max_cost was reached. This backtest has spent ${spent.cost:.3f} of its ${max_cost}"
        f"{unanswered if spent.unanswered_cost else ''}, earlier calls included. Raise max_cost to go on."
    )


def check_model_cost(max_model_cost: Decimal, spent: Usage) -> FatalError | None:
    """The error that keeps another cell from starting, if there is one."""
    if spent.model_cost is None:
        return ConfigurationError(
            "max_model_cost cannot be enforced, since the price of a model that this backtest called is "
            "unknown. Leave max_model_cost out to go on."
        )
    if spent.model_cost >= max_model_cost:
        return BudgetExceededError(
            f"This backtest has spent ${spent.model_cost:.3f} on model calls, earlier calls included, and "
            f"its max_model_cost is ${max_model_cost}. Raise max_model_cost to go on."
        )
    return None
