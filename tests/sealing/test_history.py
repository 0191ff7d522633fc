"""What a process remembers of later cutoffs, and what it must not mistake for that."""

import json
from datetime import UTC, date, datetime, timedelta
from uuid import uuid4

import openai
import pytest
from llama_index.core.chat_engine import CondenseQuestionChatEngine, SimpleChatEngine
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.query_engine import CustomQueryEngine
from llama_index.llms.openai import OpenAI

from backsearch import Cutoff, LeakError, as_of
from backsearch._block import history
from backsearch._block.history import note_answer, note_documents, note_reply, refuse_later_history
from backsearch.tools import trust_tool
from tests.sealing.sdks import EARLY, LATE, chat, claude, gemini, openai_client

pytestmark = pytest.mark.usefixtures("no_certificates")
RATE = "The policy rate is 3.75 percent"


@pytest.fixture(autouse=True)
def empty_memory(monkeypatch):
    for name in ("_replies", "_answers", "_pages", "_instructions"):
        monkeypatch.setattr(history, name, history._Memory())


def is_refused(prompt, turns=()):
    try:
        with as_of(EARLY):
            refuse_later_history(prompt, Cutoff.parse(EARLY), turns=turns)
    except LeakError:
        return True
    return False


def send(world, *turns):
    messages = [{"role": role, "content": text} for role, text in turns]
    return openai_client(world).chat.completions.create(model="m", messages=messages)


class Engine(CustomQueryEngine):
    llm: OpenAI

    def custom_query(self, query_str):
        return self.llm.complete(f"Use the context.\nQuery: {query_str}\nAnswer:").text


@pytest.mark.parametrize("condenses", [False, True])
def test_a_chat_engine_that_is_reused_with_a_short_reply(world, condenses):
    world.reply, llm = (
        RATE,
        OpenAI(model="gpt-4o", api_base=f"{world.url}/v1", api_key="unused", max_retries=0),
    )
    memory = ChatMemoryBuffer(token_limit=1_000)
    engine = (
        CondenseQuestionChatEngine.from_defaults(Engine(llm=llm), llm=llm, memory=memory)
        if condenses
        else SimpleChatEngine.from_defaults(llm=llm, memory=memory)
    )
    with as_of(LATE, allowed_tools=["Engine"]):
        engine.chat("What is the rate?")
    with pytest.raises(LeakError, match=RATE), as_of(EARLY):
        engine.chat("And next?")
    assert len(world.prompts) == 1


@pytest.mark.parametrize("ask", [chat, claude, gemini])
def test_a_short_turn_counts_only_with_its_question_and_only_if_it_is_later(world, ask):
    world.reply = "Yes"
    with as_of(LATE):
        ask(world, "Did the bank cut?", stream=True)
    carried = [("user", "Did the bank cut?"), ("assistant", "Yes"), ("user", "Why?")]
    with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
        send(world, *carried)
    with as_of(EARLY):
        send(world, ("user", "Is it open?"), *carried[1:])
        send(world, carried[0])
        send(world, *carried)


def test_worked_examples_are_no_history(world):
    world.reply = "Yes"
    for day in (LATE, EARLY):
        with as_of(day):
            chat(world, f"User: Is water wet?\nAssistant: Yes\nUser: Did the bank cut by {day}?")
    assert len(world.prompts) == 2


def test_an_id_in_a_tool_calls_arguments_is_no_history(world):
    call = {"type": "tool_use", "id": uuid4().hex, "name": "quote", "input": {"id": "NVC"}}
    world.scripted = [{"type": "message", "content": [{"type": "text", "text": "Hm"}, call]}]
    with as_of(LATE):
        claude(world, "Well?")
    with as_of(EARLY):
        chat(world, "Well?", extra_body={"documents": [{"id": "NVC", "text": "A chip maker."}]})
    with pytest.raises(LeakError, match=call["id"]), as_of(EARLY):
        claude(world, [{"type": "tool_result", "tool_use_id": call["id"], "content": "100"}])


def test_pages_and_answers_do_not_push_out_replies(monkeypatch):
    monkeypatch.setattr(history, "_CHARACTERS_PER_GENERATION", 50_000)
    reply = uuid4().hex * 2
    with as_of(LATE):
        note_reply(reply, "Well?")
        for number in range(20):
            page = f"{number} {'word ' * 4_000}"
            note_documents([(f"https://a.example/{number}", "", datetime(2024, 1, 1, tzinfo=UTC), page)])
            note_answer(page)
    assert is_refused(reply)


def test_at_least_one_generation_of_replies_is_kept_and_at_most_two(monkeypatch):
    monkeypatch.setattr(history, "_TEXTS_PER_GENERATION", 10)
    texts = [uuid4().hex * 2 for _ in range(31)]
    with as_of(LATE):
        for text in texts:
            note_reply([text, json.dumps({"reason": text[::-1]})], "Well?")
    assert [is_refused(text) for text in texts] == [False] * 20 + [True] * 11


def test_a_page_is_as_late_as_its_capture():
    page = f"{uuid4().hex * 2} The rate is {{}} percent."
    with as_of(LATE):
        for month, rate in ((1, 5), (6, 4), (6, 4)):
            note_documents(
                [("https://a.example/", "", datetime(2024, month, 1, tzinfo=UTC), page.format(rate))]
            )
    assert [is_refused(page.format(rate)) for rate in (5, 4)] == [False, True]


def test_a_later_text_is_found_wherever_it_stands():
    text = uuid4().hex + uuid4().hex[:28]
    with as_of(LATE):
        note_answer(text)
    assert all(is_refused("é" * before + text) for before in range(90))


def prices(last, step=1, bump=0):
    days = [
        date(2024, 1, 1) + timedelta(n) for n in range((date.fromisoformat(last) - date(2023, 12, 31)).days)
    ]
    rows = [f"{day},{100 + n}.25,{101 + n + bump}.5,1200{n}" for n, day in enumerate(days)]
    return "\n".join(["date,open,close,volume", *rows[::step]])


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_a_table_that_shares_only_earlier_rows_with_a_later_one(step):
    with as_of(LATE):
        later = trust_tool(prices)(LATE, step)
    assert not is_refused(f"{prices(EARLY, step)}\nWill it close higher on 2024-06-28?")
    assert is_refused(later)
    assert is_refused(prices("2024-05-11", step))


def test_a_later_revision_of_earlier_rows():
    with as_of(LATE):
        revised = trust_tool(prices)("2024-03-31", bump=7)
    assert is_refused(revised)


def test_a_system_prompt_that_a_reply_quotes_stays_the_programs_own(world):
    world.reply = rules = (
        "You advise the customers of a bank. Never give investment advice, and cite your sources."
    )
    with as_of(LATE):
        send(world, ("system", rules), ("user", "Hello"))
        chat(world, "What are your rules?")
        trust_tool(lambda: rules)()
    with as_of(EARLY):
        send(world, ("system", rules), ("user", "Hello"))
    assert len(world.prompts) == 3


def test_a_later_reply_does_not_become_the_programs_own_in_a_system_prompt(world):
    with as_of(LATE):
        memory = [("system", f"You remember: {chat(world, 'Well?')}"), ("user", "Hello")]
        send(world, *memory)
    with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
        send(world, *memory)


def test_a_refusal_quotes_the_text_unless_a_model_may_read_it(world, caplog):
    with as_of(LATE):
        reply = chat(world, "Well?")
    with pytest.raises(LeakError) as in_tool, as_of(EARLY):
        trust_tool(chat)(world, reply)
    with as_of(EARLY, on_error="record") as run, pytest.raises((LeakError, openai.APIConnectionError)):
        chat(world, reply)
    for error in (in_tool.value, run.fatal_errors[0]):
        assert error.detail == reply
        assert reply not in f"{error!r} {getattr(error, '__notes__', '')} {caplog.text}"
    with pytest.raises(LeakError, match=reply), as_of(EARLY):
        chat(world, reply)
