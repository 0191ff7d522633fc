"""No call gets another's answer from `ModelCache`, `CachedLLM` or a tool's entry."""

import functools
import random
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any

import numpy
import pandas
import pytest
from google.genai.types import GenerateContentConfig
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import LLM, FakeListLLM
from langchain_ollama import ChatOllama, OllamaLLM
from langchain_openai import ChatOpenAI
from llama_index.core.llms import ChatMessage, CompletionResponse, ImageBlock, MockLLM
from llama_index.llms.google_genai import GoogleGenAI
from pydantic import BaseModel, Field, PrivateAttr, SecretStr, create_model

from backsearch import (
    BackSearchWarning,
    CacheMissError,
    ConfigurationError,
    LeakError,
    UnpinnedToolWarning,
    as_of,
)
from backsearch._replay import to_key
from langchain_backsearch import ModelCache
from llama_index_backsearch import CachedLLM
from tests.replay.models import MODEL, MODEL_KEY, chat_openai, openai_like
from tests.support.langchain_model import ScriptedChatModel
from tests.support.llamaindex_model import ScriptedLLM
from tests.support.model_server import SamplingModelServer
from tests.support.providers import World
from tests.support.service import EARLY, LATE, Fault


class Ticker:
    def __init__(self, symbol):
        self.symbol, self.itself = symbol, self

    def history(self):
        return self.symbol


class Slotted:
    __slots__ = ("symbol",)

    def __init__(self, symbol):
        self.symbol = symbol


@dataclass
class Window:
    days: int


class Stock(BaseModel):
    symbol: str = "NVC"


class Bond(BaseModel):
    symbol: str = "NVC"


class Side(Enum):
    BUY = "buy"


def scaled(factor):
    return lambda value: value * factor


def distinct_values():
    return [
        *(Ticker("MSFT"), Ticker("AAPL"), Slotted("MSFT"), Slotted("AAPL"), Window(1), Window(2)),
        *(Stock(), Bond(), Stock, Bond, {"symbol": "NVC"}, Side.BUY, "buy"),
        *(Ticker("MSFT").history, Ticker("AAPL").history, scaled(2), scaled(3)),
        *(lambda x: x + 1, lambda x: x - 1, functools.partial(scaled, 2), functools.partial(scaled, 3)),
        *({1: "a"}, {"1": "a"}, {"a", "b"}, ["a", "b"], 1, 1.5, True, "1", Decimal(1), None, {}, b"1"),
        *(
            date(2026, 1, 14),
            datetime(2026, 1, 14),
            "2026-01-14",
            Path("a"),
            re.compile("a"),
            re.compile("b"),
        ),
        *(
            SecretStr("ETH"),
            SecretStr("BTC"),
            numpy.arange(2000),
            numpy.arange(2000) % 1999,
            list[int],
            list[str],
        ),
        *(pandas.DataFrame({"a": [first, 2]}, index=["x", "x"]) for first in (0, 1)),
        *(pandas.Series([1], index=[day]) for day in pandas.date_range("2026-01-14", periods=2)),
    ]


def test_values_that_differ_have_different_keys_and_equal_ones_the_same():
    keys = [repr(to_key(each)) for each in distinct_values()]
    assert len(set(keys)) == len(keys)
    assert [repr(to_key(each)) for each in distinct_values()] == keys


def test_keys_are_the_same_in_another_process():
    program = """
from backsearch._replay import to_key
class Ticker:
    def __init__(self): self.tags = {"a", "b", "c", "d"}
print(to_key([Ticker(), Ticker, lambda x: x in {"a", "b", "c", "d"}]))
"""
    first, second = (subprocess.check_output([sys.executable, "-c", program]) for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    "value", [threading.Lock(), (each for each in "ab"), object(), Ticker(threading.Lock())]
)
def test_what_cannot_be_told_apart_is_refused(value):
    with pytest.raises(ConfigurationError, match="cannot be part of a key"):
        to_key({"argument": value})


def assert_each_has_its_own_reply(ask, settings):
    with as_of(EARLY):
        replies = [ask(**each) for each in settings]
        assert len(set(replies)) == len(settings)
        assert [ask(**each) for each in settings] == replies


def test_chat_ollamas_settings_and_server(file, monkeypatch):
    def ask(host=None, **settings):
        monkeypatch.setenv("OLLAMA_HOST", host or first.url)
        return ChatOllama(model="small", cache=ModelCache(file), **settings).invoke("Hello").text

    with World() as first, World() as second:
        settings = [{}, {"num_ctx": 32000}, {"seed": 1}, {"base_url": second.url}, {"host": second.url}]
        assert_each_has_its_own_reply(ask, settings)


def test_ollama_llms_model_and_call_options(server, file):
    def ask(model, **options):
        return OllamaLLM(model=model, base_url=server.url, cache=ModelCache(file)).invoke("Hello", **options)

    server.choose_fault = lambda _: Fault(
        200, {"response": str(random.random()), "done": True}, {"connection": "close"}
    )
    settings = [{"model": "small"}, {"model": "large"}, {"model": "small", "options": {"seed": 1}}]
    assert_each_has_its_own_reply(ask, settings)


def test_servers_chosen_by_the_environment(server, file, monkeypatch):
    def ask(url):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        return ChatOpenAI(model=MODEL, api_key=MODEL_KEY, cache=ModelCache(file)).invoke("Hello").text

    with SamplingModelServer() as other:
        assert_each_has_its_own_reply(ask, [{"url": server.url}, {"url": other.url}])


def test_geminis_system_instruction(file):
    def ask(instruction):
        sizes = {"context_window": 1000, "max_tokens": 9}
        config = {"generation_config": GenerateContentConfig(system_instruction=instruction), **sizes}
        llm = GoogleGenAI(model="g", api_key="none", http_options={"base_url": world.url}, **config)
        return CachedLLM(llm, file).complete("Hello").text

    with World() as world:
        answer = world.answer

        def finished(path, body):
            whole = answer(path, body)
            whole["candidates"][0]["finishReason"] = "STOP"
            return whole

        world.answer = finished
        assert_each_has_its_own_reply(ask, [{"instruction": "Be bold."}, {"instruction": "Be careful."}])


class Drawing(MockLLM):
    def complete(self, prompt, formatted=False, **options):
        return CompletionResponse(text=str(random.random()))


def test_an_image_that_was_redrawn(file, tmp_path):
    def ask(pixels):
        (chart := tmp_path / "chart.png").write_bytes(pixels)
        message = ChatMessage(blocks=[ImageBlock(path=chart)])
        return CachedLLM(Drawing(), file).chat([message]).message.content

    assert_each_has_its_own_reply(ask, [{"pixels": b"rising"}, {"pixels": b"falling"}])


def test_an_edited_default_in_ones_own_class(file):
    def ask(default):
        own = create_model("Own", __base__=Drawing, boldness=(float | None, default))
        return CachedLLM(own(), file).complete("Hello").text

    assert_each_has_its_own_reply(ask, [{"default": 0.1}, {"default": 0.9}, {"default": None}])


class Local(LLM):
    """A model in the process, which keeps a log and counts its calls."""

    num_ctx: int = 2048
    pipeline: Any = None
    log: list = Field(default_factory=list)
    calls: int = 0
    _style: str = PrivateAttr("plain")

    @property
    def _llm_type(self):
        return "local"

    def _call(self, prompt, stop=None, run_manager=None, **options):
        self.log.append(prompt)
        self.calls += 1
        return str(random.random())


def test_a_models_own_log_is_no_setting_but_what_its_user_changes_is(file):
    def run(model):
        replies = [model.invoke("One"), model.invoke("Two"), model.invoke("One")]
        model.num_ctx = 32000
        replies.append(model.invoke("One"))
        model._style = "terse"
        return [*replies, model.invoke("One")]

    recorded = run(Local(cache=ModelCache(file)))
    assert (len(set(recorded)), recorded[0]) == (4, recorded[2])
    assert run(Local(cache=ModelCache(file, offline=True))) == recorded
    with pytest.raises(CacheMissError, match=r"differs in num_ctx \(recorded: "):
        Local(num_ctx=1, cache=ModelCache(file, offline=True)).invoke("Two")


def test_loaded_weights_are_known_by_their_name_and_anything_else_is_refused(file):
    def ask(name):
        pipeline = Ticker(threading.Lock())
        pipeline.model = Ticker(None)
        pipeline.model.name_or_path = name
        return Local(pipeline=pipeline, cache=ModelCache(file)).invoke("Hello")

    assert_each_has_its_own_reply(ask, [{"name": "small"}, {"name": "large"}])
    with pytest.raises(ConfigurationError, match=r"field 'pipeline'.*Field\(exclude=True\)"):
        ask(None)


def test_settings_beside_weights_or_in_private_objects_count(server, file):
    def ask(temperature=0, style=None):
        pipeline = Ticker(threading.Lock())
        pipeline.name_or_path, pipeline._forward_params = "small", {"temperature": temperature}
        model = Local(pipeline=pipeline, cache=ModelCache(file))
        model._style = style
        return model.invoke("Hello")

    styles = [Ticker("terse"), Ticker("bold"), *({"lock": threading.Lock(), "top_k": k} for k in (1, 2))]
    styles += [chat_openai(server.url, temperature=each) for each in (0, 1)]
    assert_each_has_its_own_reply(ask, [{}, {"temperature": 1}, *({"style": each} for each in styles)])


def test_a_cache_with_no_path_follows_the_block(file):
    chat, llm = ScriptedChatModel(calls=[], cache=ModelCache()), CachedLLM(ScriptedLLM())
    for options in ({}, {"offline": True}):
        with as_of(EARLY, cache=file, **options):
            assert chat.invoke("Hello").text == llm.complete("Hello").text == "Hello"
    assert (len(chat.prompts), len(llm.llm.prompts)) == (1, 1)
    with pytest.raises(CacheMissError), as_of(EARLY, cache=file, offline=True):
        Local(cache=ModelCache(file, offline=False)).invoke("Hello")


def test_nested_samples_stay_apart_in_threads_too(file):
    model, replies = Local(cache=ModelCache(file)), []
    with ThreadPoolExecutor(1) as pool:
        for outer, inner in [(0, 0), (0, 1), (1, 0), (1, 1)]:
            with as_of(EARLY, sample=outer), as_of(EARLY, sample=inner):
                replies.append(pool.submit(model.invoke, "Pool").result())
                thread = threading.Thread(target=lambda: replies.append(model.invoke("Thread")))
                thread.start()
                thread.join()
    assert len(set(replies)) == 8


def test_a_stream_that_the_block_records_is_not_warned_of(server, file):
    model = chat_openai(server.url, cache=ModelCache())
    replies = []
    for options in ({}, {"offline": True}):
        with as_of(EARLY, cache=file, **options):
            replies.append([each.text for each in model.stream("Hello")])
    assert replies[0] == replies[1]
    with pytest.warns(BackSearchWarning, match="not recorded"), as_of(EARLY, cache=file):
        list(FakeListLLM(responses=["one"], cache=ModelCache()).stream("Hello"))


SEARCH = {"web_search_options": {}}
SEARCHING = {
    "ModelCache": lambda url, file: chat_openai(url, cache=ModelCache(file), model_kwargs=SEARCH).invoke,
    "CachedLLM": lambda url, file: CachedLLM(openai_like(url, additional_kwargs=SEARCH), file).complete,
    "another cache": lambda url, file: chat_openai(url, cache=InMemoryCache(), model_kwargs=SEARCH).invoke,
}


@pytest.mark.parametrize("make", SEARCHING.values(), ids=SEARCHING)
def test_a_reply_made_with_the_providers_search_is_never_served_as_clean(server, file, make):
    ask = make(server.url, file)
    for _ in range(2):
        with pytest.warns(UnpinnedToolWarning), as_of(EARLY, strict=False) as survey:
            searched = ask("Hello").text
        assert [call.name for call in survey.tool_calls] == ["web_search_options"]
    with pytest.raises(LeakError, match="web_search_options"), as_of(EARLY):
        ask("Hello")
    with as_of(EARLY, allowed_tools=["web_search_options"]):
        assert ask("Hello").text == searched
    with as_of(EARLY):
        assert chat_openai(server.url, cache=ModelCache(file)).invoke("Hello").text != searched
        assert CachedLLM(openai_like(server.url), file).complete("Hello").text != searched


def test_a_replayed_reply_counts_as_history_of_its_date(server, file):
    said = (
        f"The bank has cut its rate, in decision {random.random()}, and the markets have rallied on the news."
    )
    writer = FakeListLLM(responses=[said], cache=ModelCache(file))
    reader = chat_openai(server.url, cache=ModelCache(file))
    with as_of(EARLY):
        reader.invoke(said)
    for _ in range(2):
        with as_of(LATE):
            writer.invoke("What is new?")
    with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
        reader.invoke(said)
