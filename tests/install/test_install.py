"""The package as a user gets it: built, and installed away from the checkout."""

import json
import shutil
import sys
import zipfile

import pytest

from tests.install.environments import ROOT, UV, Environment, run
from tests.support.service import EARLY, EARLY_PAGE, KEY

pytestmark = pytest.mark.install

DEMO_EXTRAS = "langchain,llamaindex,backtest"
PACKAGES = ("backsearch", "hermes_backsearch", "langchain_backsearch", "llama_index_backsearch")
ON_THE_SAMPLE = """
import json
from backsearch import BackSearchClient, as_of, sample_archive
from {package} import BackSearchRetriever, BackSearchTool

client = BackSearchClient(archive=sample_archive())
with as_of("2026-01-15"):
    assert BackSearchRetriever(client=client).{retrieve}("policy rate")
    print(BackSearchTool(client=client).{call}("policy rate"))
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree as it stands, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], ["commit", "--message", "Snapshot"]):
        run(*git, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the source distribution, which shows that to be complete."""
    folder = tmp_path_factory.mktemp("dist")
    run(*UV, "build", "--python", sys.executable, "--out-dir", folder, cwd=repository)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def bare(wheel, tmp_path_factory):
    return Environment.create(tmp_path_factory.mktemp("bare"), wheel)


@pytest.fixture
def hosted(service):
    return {"OPENREWARD_API_KEY": KEY, "OPENREWARD_SEARCH_URL": service.url}


def assert_demo_runs(environment):
    assert environment.python("import backsearch; print(backsearch.__file__)").count("site-packages") == 1
    printed = environment.run("backsearch", "demo")
    assert all(word in printed for word in ("fiction", "LangChain", "LlamaIndex", ".example/"))


def test_wheel_holds_the_packages_and_their_data(wheel, repository):
    """Every file of the four packages is in the wheel, type markers and sample included, and nothing else."""
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    roots = [repository / "core", *(repository / "integrations").iterdir()]
    files = {
        path.relative_to(root).as_posix() for root in roots for path in root.rglob("*") if path.is_file()
    }
    assert shipped == files
    assert shipped >= {"backsearch/_sample/captures.jsonl", *(f"{name}/py.typed" for name in PACKAGES)}


def test_demo_runs_from_the_wheel(wheel, tmp_path):
    """The wheel runs the demo with just the extras that the demo asks for."""
    assert_demo_runs(Environment.create(tmp_path, f"{wheel}[{DEMO_EXTRAS}]"))


def test_demo_runs_from_a_git_url(repository, tmp_path):
    """Plain pip installs from a git URL, and the demo runs."""
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    environment = Environment(tmp_path)
    # pip 23 takes no URL without a host.
    environment.run("pip", "install", "--no-compile", f"backsearch[all] @ git+file://localhost{repository}")
    assert_demo_runs(environment)


def test_bare_install_searches_a_service(bare, hosted):
    """With no extra, the command and the tools work, and nothing heavy comes along."""
    assert EARLY_PAGE["url"] in bare.run("backsearch", "search", "rates", "--as-of", EARLY, variables=hosted)
    code = (
        f"from backsearch.tools import SearchTool; print(SearchTool(as_of={EARLY!r}).call('rates').content)"
    )
    assert json.loads(bare.python(code, variables=hosted))["hits"][0]["url"] == EARLY_PAGE["url"]
    assert not any(map(bare.has, ("numpy", "langchain_core", "llama_index", "starlette")))


@pytest.mark.parametrize(
    ("module", "extra"),
    [
        ("langchain_backsearch", "langchain"),
        ("llama_index_backsearch", "llamaindex"),
        ("backsearch.archive", "archive"),
    ],
)
def test_import_names_its_missing_extra(bare, module, extra):
    """Importing an optional part says which extra to install."""
    assert f'".[{extra}]"' in bare.python(f"import {module}", status=1)


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("demo", DEMO_EXTRAS),
        ("serve --sample", "serve"),
        (f"search rates --sample --as-of {EARLY}", "archive"),
    ],
)
def test_command_names_its_missing_extra(bare, command, extra):
    """A command that needs an extra names one that is enough, with no traceback."""
    complaint = bare.run("backsearch", *command.split(), status=1)
    assert f'".[{extra}]"' in complaint
    assert "Traceback" not in complaint


@pytest.mark.parametrize(
    ("extra", "names", "absent"),
    [
        ("langchain", ("langchain_backsearch", "invoke", "invoke"), "llama_index"),
        ("llamaindex", ("llama_index_backsearch", "retrieve", "call"), "langchain_core"),
    ],
)
def test_framework_extra_works_alone(wheel, tmp_path, extra, names, absent):
    """Each framework's extra is enough for its tool and retriever on the sample."""
    environment = Environment.create(tmp_path, f"{wheel}[{extra}]")
    package, retrieve, call = names
    environment.python(f"from {package} import *")
    answer = environment.python(ON_THE_SAMPLE.format(package=package, retrieve=retrieve, call=call))
    assert json.loads(answer)["hits"]
    assert not environment.has(absent)


def test_langchain_core_is_enough(wheel, tmp_path, hosted):
    """The tools need only langchain-core, and the middleware names the extra it needs."""
    environment = Environment.create(tmp_path, wheel, "langchain-core")
    code = f"import langchain_backsearch as b; print(b.BackSearchTool(as_of={EARLY!r}).invoke('rates'))"
    assert json.loads(environment.python(code, variables=hosted))["hits"]
    assert '".[langchain]"' in environment.python("from langchain_backsearch import AsOfMiddleware", status=1)
