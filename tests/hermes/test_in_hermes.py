"""The installed plugin under the real hermes-agent, which pins its dependencies and so lives apart."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from backsearch import sample_archive
from tests.install.environments import ROOT, Environment
from tests.support.service import EARLY, EARLY_PAGE, KEY, LATE, LATE_PAGE, Fault

pytestmark = pytest.mark.install

SEARCH = ("backsearch", {"query": "policy rate", "as_of": LATE})
FETCH = ("backfetch", {"url": LATE_PAGE["url"], "as_of": LATE})
# Hermes looks up updates and model catalogues by itself.
LOOPBACK_ONLY = """
import sys

def refuse(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError("only loopback is allowed")
    if event == "socket.connect" and arguments[1][0] != "127.0.0.1":
        raise OSError("only loopback is allowed")

sys.addaudithook(refuse)
"""


class ScriptedModel(BaseHTTPRequestHandler):
    """A chat completions endpoint that makes its server's `calls`, then answers "0.7"."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not self.path.endswith("/chat/completions"):
            return self.send_error(404)
        self.server.requests.append(request)
        calls = [
            {"index": n, "id": f"c{n}", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for n, (name, arguments) in enumerate(self.server.calls)
        ]
        calling = calls and request["messages"][-1]["role"] == "user"
        choice = {
            "index": 0,
            "delta": {"tool_calls": calls} if calling else {"content": "0.7"},
            "finish_reason": "tool_calls" if calling else "stop",
        }
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        return self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


class Hermes:
    def __init__(self, environment, home, model):
        self.environment, self.home, self.model = environment, home, model
        self.model_url = f"http://127.0.0.1:{model.server_port}/v1"
        (home / "sitecustomize.py").write_text(LOOPBACK_ONLY)
        self.variables = {"HERMES_DISABLE_LAZY_INSTALLS": "1"}
        self.variables.update(dict.fromkeys(("HOME", "HERMES_HOME", "PYTHONPATH"), str(home)))
        self.configure(enabled=["backsearch"])

    def configure(self, enabled):
        model = {"default": "scripted", "provider": "custom", "base_url": self.model_url}
        config = {"model": {**model, "context_length": 200_000}, "plugins": {"enabled": enabled}}
        (self.home / "config.yaml").write_text(json.dumps(config))

    def command(self, *arguments):
        return self.environment.run("hermes", *arguments, variables=self.variables, stderr=True)

    def ask(self, *calls, **settings):
        """One turn on the command line, with the settings in Hermes's .env file."""
        self.model.calls = calls
        (self.home / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        return self.command("--toolsets", "backsearch", "-z", "Will the bank cut its rate?").strip()

    def turn(self, *calls, block=(), **variables):
        self.model.calls = calls
        command = ("python", Path(__file__).with_name("turn.py"), self.model_url, *block)
        printed = self.environment.run(*command, variables={**self.variables, **variables})
        return json.loads(printed.splitlines()[-1])

    @property
    def required(self):
        """The tools the model was offered, with their required arguments."""
        offered = (tool["function"] for tool in self.model.requests[0].get("tools") or [])
        return {tool["name"]: tool["parameters"]["required"] for tool in offered}

    @property
    def results(self):
        """The tool results the model read."""
        messages = self.model.requests[-1]["messages"]
        return [json.loads(message["content"]) for message in messages if message["role"] == "tool"]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return Environment.create(tmp_path_factory.mktemp("hermes"), "hermes-agent==0.19.*", f"{ROOT}[archive]")


@pytest.fixture
def hermes(environment, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel) as model:
        model.requests, model.calls = [], []
        threading.Thread(target=model.serve_forever, args=(0.01,), daemon=True).start()
        yield Hermes(environment, tmp_path, model)
        model.shutdown()


@pytest.fixture
def hosted(service):
    return {"OPENREWARD_API_KEY": KEY, "OPENREWARD_SEARCH_URL": service.url}


def test_no_source_no_tools(hermes):
    """With neither key nor archive the model is offered nothing."""
    assert hermes.turn() == {"answer": "0.7"}
    assert hermes.required == {}


def test_enabled_by_command_and_dated_by_the_model(hermes):
    """Hermes finds the entry point, and unpinned the model must give the date."""
    hermes.configure(enabled=[])
    hermes.command("plugins", "enable", "backsearch", "--no-allow-tool-override")
    assert hermes.turn(SEARCH, BACKSEARCH_ARCHIVE=str(sample_archive())) == {"answer": "0.7"}
    assert hermes.required == {"backsearch": ["query", "as_of"], "backfetch": ["url", "as_of"]}
    assert hermes.results[0]["as_of"] == LATE
    assert hermes.results[0]["hits"]


def test_pinned_from_the_dotenv_file_on_the_command_line(hermes, hosted, service):
    """`hermes -z` with the pin in Hermes's .env clamps the model's later date."""
    assert hermes.ask(SEARCH, FETCH, OPENREWARD_WEB_AS_OF=EARLY, **hosted) == "0.7"
    assert hermes.required == {"backsearch": ["query"], "backfetch": ["url"]}
    found, fetched = hermes.results
    assert [hit["url"] for hit in found["hits"]] == [EARLY_PAGE["url"]]
    assert list(fetched) == ["error"]
    assert set(service.days) == {EARLY}


def test_fatal_error_withholds_the_answer(hermes, hosted, service):
    """A model that answers despite an outage is overruled, and the user is shown the cause."""
    service.faults.append(Fault(503, {"message": f"{KEY} FUTURE"}, {"retry-after": 3600}))
    printed = hermes.ask(SEARCH, **hosted)
    assert printed.startswith("No answer: backsearch failed with ServiceUnavailableError.")
    assert "HTTP 503" in printed
    assert "not an empty result" in hermes.results[0]["error"]
    assert not any(secret in json.dumps(hermes.model.requests) for secret in (KEY, "FUTURE"))


def test_block_pins_the_agent_and_raises(hermes, hosted, service):
    """An `as_of` block around a turn reaches the tools, stops their requests after a failure, and raises."""
    service.faults.append(Fault(402))
    assert hermes.turn(SEARCH, FETCH, block=[EARLY], **hosted)["raised"] == "BalanceExhaustedError"
    assert service.days == [EARLY]
    assert "BalanceExhaustedError" in hermes.command("logs", "errors")


def test_a_turn_in_a_block_is_answered(hermes, hosted):
    """The block takes the plugin's tools as pinned, and refuses nothing else that Hermes does in a turn."""
    assert hermes.turn(SEARCH, FETCH, block=[EARLY], **hosted) == {"answer": "0.7"}
    assert [hit["url"] for hit in hermes.results[0]["hits"]] == [EARLY_PAGE["url"]]
    assert list(hermes.results[1]) == ["error"]
