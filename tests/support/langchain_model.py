"""A scripted LangChain chat model. It keeps no place in a script, so concurrent runs can share it."""

from itertools import takewhile
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

SEARCH = ("backsearch", {"query": "rate decision"})


class ScriptedChatModel(BaseChatModel):
    """Makes `calls`, then answers with what the tools said. With no calls, it repeats its prompt."""

    calls: list = Field(default_factory=lambda: [SEARCH])
    prompts: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.prompts.append(messages)
        results = list(takewhile(lambda message: isinstance(message, ToolMessage), reversed(messages)))
        if results or not self.calls:
            reply = AIMessage("\n".join(message.text for message in reversed(results or messages)))
        else:
            calls = [{"name": name, "args": args, "id": uuid4().hex} for name, args in self.calls]
            reply = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])
