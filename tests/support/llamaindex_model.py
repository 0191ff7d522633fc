"""A scripted LlamaIndex model. It keeps no place in a script, so concurrent runs can share it."""

import json
from itertools import takewhile
from uuid import uuid4

from llama_index.core.llms import ChatMessage, ChatResponse, CompletionResponse, CustomLLM, LLMMetadata
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.tools import ToolSelection
from pydantic import Field

SEARCH = ("backsearch", {"query": "rate decision"})


class ScriptedLLM(CustomLLM, FunctionCallingLLM):
    """Makes `calls`, natively or in ReAct's words, then answers with what the tools said.

    Asked to complete a text, it repeats it.
    """

    calls: list = Field(default_factory=lambda: [SEARCH])
    prompts: list = Field(default_factory=list, exclude=True)

    @property
    def metadata(self):
        return LLMMetadata(is_function_calling_model=True, context_window=100_000)

    def complete(self, prompt, formatted=False, **options):
        self.prompts.append(prompt)
        if "sub_question" in prompt:
            return CompletionResponse(
                text=json.dumps([{"sub_question": "rate decision", "tool_name": "news"}])
            )
        return CompletionResponse(text=prompt, delta=prompt)

    def stream_complete(self, prompt, formatted=False, **options):
        return (response for response in [self.complete(prompt)])

    def chat(self, messages, tools=None, **options):
        self.prompts.append(messages)
        reply = self._reply(messages, tools)
        return ChatResponse(message=reply, delta=reply.content or "")

    def stream_chat(self, messages, **options):
        return (response for response in [self.chat(messages, **options)])

    def _reply(self, messages, tools):
        last = messages[-1].content or ""
        results = list(takewhile(lambda message: message.role == "tool", reversed(messages)))
        if last.startswith("Observation:"):
            text = f"Thought: I can answer.\nAnswer: {last}"
        elif "Action Input" in (messages[0].content or ""):
            name, arguments = self.calls[0]
            text = f"Thought: I will look.\nAction: {name}\nAction Input: {json.dumps(arguments)}"
        elif results or not tools:
            text = "\n".join(message.content or "" for message in reversed(results or messages))
        else:
            calls = [
                {"tool_id": uuid4().hex, "tool_name": name, "tool_kwargs": args} for name, args in self.calls
            ]
            return ChatMessage(role="assistant", content="", additional_kwargs={"calls": calls})
        return ChatMessage(role="assistant", content=text)

    def _prepare_chat_with_tools(self, tools, user_msg=None, chat_history=None, **options):
        asked = [ChatMessage(content=user_msg) if isinstance(user_msg, str) else user_msg] if user_msg else []
        return {"messages": [*(chat_history or []), *asked], "tools": tools}

    def get_tool_calls_from_response(self, response, **options):
        return [ToolSelection(**call) for call in response.message.additional_kwargs.get("calls", [])]
