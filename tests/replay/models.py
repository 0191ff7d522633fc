"""The real OpenAI clients of both frameworks, pointed at a loopback server."""

import threading

import genai_prices
from pydantic import BaseModel, field_validator

MODEL, MODEL_KEY = "gpt-4o", "sk-test-0123456789abcdef"


def list_price(model, cached=0):
    """The price of 1,000 tokens in and 100 out. Prices change, so the tests hold none of their own."""
    usage = genai_prices.Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=cached)
    return genai_prices.calc_price(usage, model_ref=model).total_price


PRICE = list_price(MODEL)


def stall_after_one_event(server, seconds=0.3):
    """Have the next reply be a stream that waits after its first event, until the returned event is set."""
    reply, go_on = server.answer("", {"model": MODEL, "messages": [], "stream": True}), threading.Event()
    first, _, rest = reply.body.partition(b"\n\n")

    def chunks():
        yield first + b"\n\n"
        go_on.wait(seconds)
        yield rest

    reply.body = chunks()
    server.faults.append(reply)
    return go_on


def chat_openai(url, **options):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(**{"model": MODEL, "base_url": url, "api_key": MODEL_KEY, "max_retries": 0, **options})


def openai_like(url, **options):
    from llama_index.llms.openai_like import OpenAILike

    defaults = {
        "model": MODEL,
        "api_base": url,
        "api_key": MODEL_KEY,
        "max_retries": 0,
        "is_chat_model": True,
        "is_function_calling_model": True,
        "context_window": 100_000,
        "additional_kwargs": {"stream_options": {"include_usage": True}},
    }
    return OpenAILike(**{**defaults, **options})


class Percent(BaseModel):
    """A forecast whose validator must run exactly once."""

    probability: float

    @field_validator("probability")
    @classmethod
    def in_percent(cls, value):
        return value * 100
