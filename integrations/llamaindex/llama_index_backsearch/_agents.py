"""Keeping LlamaIndex's agents from running on after a fatal error, or on a later date's history."""

from collections.abc import Sequence
from typing import Any

from llama_index.core.agent.workflow import AgentWorkflow, ToolCallResult
from llama_index.core.workflow import Context

from backsearch import Cutoff, FatalError, current_as_of
from backsearch.tools import check_history, guard

# Tools and the agent keep separate stamps, since a tool's own date may be earlier than the agent's block.
_TOOLS_KEY, _AGENT_KEY = "backsearch_as_of", "backsearch_agent_as_of"


async def stamp(ctx: Context, cutoff: Cutoff | None, key: str = _TOOLS_KEY) -> None:
    """Put the date in a context, which holds the chat history. Raise `LeakError` if it had a later one."""
    if cutoff is not None:
        for stamped in {_TOOLS_KEY, key}:
            check_history(await ctx.store.get(stamped, default=None), cutoff)
        await ctx.store.set(key, str(cutoff))


class StopOnFatalError:
    """Stops an agent at a fatal error, which LlamaIndex would otherwise show to the model and go on.

    The refusal of an unpinned tool is such an error. Put this first among the bases:

        class Agent(StopOnFatalError, FunctionAgent):
            pass

        async with as_of("2026-01-15"):
            answer = await Agent(tools=tools, llm=llm).run("Will the bank cut its rate?")
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if issubclass(cls, AgentWorkflow):
            raise TypeError(
                "StopOnFatalError has no effect on an AgentWorkflow. Add it to each of its agents."
            )
        earlier = cls.__mro__[1 : cls.__mro__.index(StopOnFatalError)]
        if any("take_step" in vars(base) and not issubclass(base, StopOnFatalError) for base in earlier):
            raise TypeError(
                "StopOnFatalError has no effect after the agent class. Put it first among the bases."
            )

    async def take_step(self, ctx: Any, *args: Any, **kwargs: Any) -> Any:
        with guard():
            await stamp(ctx, current_as_of(), _AGENT_KEY)
        return await super().take_step(ctx, *args, **kwargs)  # type: ignore[misc]

    async def handle_tool_call_results(
        self, ctx: Any, results: Sequence[ToolCallResult], memory: Any
    ) -> None:
        with guard():
            for result in results:
                if isinstance(error := result.tool_output.exception, FatalError):
                    raise error
        await super().handle_tool_call_results(ctx, results, memory)  # type: ignore[misc]
