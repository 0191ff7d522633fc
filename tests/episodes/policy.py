"""A scripted policy behind OpenAI's chat protocol, and what the tests of both examples check."""

import importlib.util
import re
import sys
from pathlib import Path

from tests.support.model_server import ModelServer

EXAMPLES = Path(__file__).parents[2] / "examples"
# The policy always answers 80%, so these are 1 - 0.2² and 1 - 0.8².
REWARDS = {"rates": 0.96, "launch": 0.36}


class Policy(ModelServer):
    """Searches once, then answers."""

    def __init__(self):
        super().__init__([("backsearch", {"query": "Bank of Ardenia rate", "k": 20})])

    def answer(self, path, body):
        reply = super().answer(path, body)
        if (message := reply.body["choices"][0]["message"])["content"]:
            message["content"] = "Probability: 80%"
        return reply

    def dates_seen(self):
        """For each conversation that searched, its date and that of its newest hit."""
        searched = [each.body["messages"] for each in self.requests if len(each.body["messages"]) > 1]
        return sorted(
            (
                re.search(r"current date is (\d{4}-\d\d-\d\d)", messages[0]["content"])[1],
                max(re.findall(r'"crawl_date":"(\d{4}-\d\d-\d\d)', messages[-1]["content"])),
            )
            for messages in searched
        )


def assert_each_saw_its_own_date(policy):
    seen = policy.dates_seen()
    assert [date for date, _ in seen] == ["2026-01-15"] * 2 + ["2026-04-15"] * 2
    assert all(newest <= date for date, newest in seen)
    assert seen[-1][1] > "2026-01-15"


def import_example(name, monkeypatch):
    spec = importlib.util.spec_from_file_location(name, EXAMPLES / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, name, module)
    spec.loader.exec_module(module)
    return module
