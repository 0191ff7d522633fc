"""niquests replaces urllib3 for every other package too, so it is tested in an environment of its own."""

import pytest

from tests.install.environments import ROOT, Environment
from tests.support.providers import World

pytestmark = pytest.mark.install

PROGRAM = """
import asyncio, niquests, requests
from contextlib import suppress
from backsearch import as_of
from backsearch.tools import trust_tool

def with_async(url):
    return asyncio.run(niquests.aget(url))

def swallow(get, path):
    with suppress(Exception):
        get({url!r} + path)

trusted = trust_tool(swallow)
for get in (requests.get, niquests.get, with_async):
    for call, path in ((trusted, "/feed"), (trusted, "/status/503"), (trusted, "/cut"), (swallow, "/feed")):
        with as_of("2024-05-10", on_error="record") as run, suppress(Exception):
            call(get, path)
        print([type(error).__name__ for error in run.fatal_errors])

with as_of("2024-05-10") as run:
    requests.post({url!r} + "/v1/chat/completions", json=dict(model="m", messages=[]))
print(run.usage.input_tokens)
"""


def test_outages_and_refusals_once_niquests_has_replaced_urllib3(tmp_path):
    environment = Environment.create(tmp_path, ROOT, "requests", "niquests")
    with World() as world:
        printed = environment.python(PROGRAM.format(url=world.url))
    outage = "['ServiceUnavailableError']"
    assert printed.splitlines() == [*["[]", outage, outage, "['LeakError']"] * 3, "9"]
