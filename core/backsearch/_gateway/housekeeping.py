"""What libraries do for themselves inside a block, which tells the model nothing and needs no vouching.

Each entry needs a known calling package or a known host, since any feed can have any path.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from backsearch._block.callers import calling_library

_MODEL_HOSTS = re.compile(
    r"""(.*\.)?(
        (openai|anthropic|claude|groq|cohere|deepseek|voyageai|openai\.azure|services\.ai\.azure)\.com
        | (mistral|x|openrouter|together|fireworks|cerebras)\.ai | together\.xyz
        | (generativelanguage|([a-z0-9-]+-)?aiplatform)\.googleapis\.com
        | bedrock(-runtime)?\.[a-z0-9-]+\.amazonaws\.com
    )""",
    re.VERBOSE,
)
MODEL_CLIENTS = (
    "openai|anthropic|google.genai|google.generativeai|google.ai|vertexai|cohere|mistralai|groq|ollama|xai_sdk"
    "|litellm|dspy"
)
TRACERS = (
    "langsmith|opentelemetry|langfuse|logfire|agents.tracing|phoenix|weave|agentops|braintrust|ddtrace"
    "|sentry_sdk|posthog|chromadb.telemetry|mlflow.tracing|mlflow.telemetry"
)
DOWNLOADERS = "tiktoken|nltk|genai_prices|litellm.litellm_core_utils"
CLOUD_SIGN_IN = "azure.identity|msal|google.auth.compute_engine"

# Our own modules, which check the dates in what they read.
_OUR_FILES = (
    "backsearch._support|backsearch._evidence|backsearch._rows|backsearch.archive|backsearch.backtesting"
)
_SYSTEM_INFO_COMMAND = re.compile(
    r"(uname|ldconfig|lscpu|sysctl|nproc|nvidia-smi|sw_vers|git (describe|rev-parse|(--)?version))( .*)?"
)

_answered_as_model: set[tuple[str, int]] = set()


@dataclass(frozen=True)
class ExemptRequest:
    """A kind of request that needs no vouching. Each field is a pattern that must match whole."""

    method: str = ".*"
    host: str = ".*"
    path: str = ".*"
    caller: str = ""
    """The package or module that makes the request, or one inside it."""


# Token counts, moderation, lists of models and signing in. The host or the caller must be a provider's.
_PROVIDER_REQUESTS = (
    ExemptRequest(
        "POST",
        path=r".*(/count[-_]tokens|:countTokens|:computeTokens|/input_tokens|/(de)?tokenize|/moderations)",
    ),
    ExemptRequest("POST", path=r".*/oauth2?/token"),
    ExemptRequest("GET", path=r".*/(v\d\w*|openai)/models(/[^/]+)?/?"),
    ExemptRequest("GET", path=r"/(foundation-models|inference-profiles)(/.*)?"),
    ExemptRequest(path=r".*/api/(tags|show|ps|version)"),
)
_HOUSEKEEPING = (
    # Opening MCP's event stream, and closing its session. Its messages are judged by their method.
    ExemptRequest("GET|DELETE", caller="mcp"),
    # Downloads of models, tokenizers and price lists. Hugging Face also holds data sets and buckets.
    ExemptRequest("GET|HEAD", caller=DOWNLOADERS),
    ExemptRequest(
        "GET|HEAD",
        path=r"(?!/(datasets|spaces|buckets)/)(/[^/]+){1,2}/resolve/.*"
        r"|/api/(resolve-cache/)?models/.+|/api/(whoami-v2|agent-harnesses)",
        caller="huggingface_hub",
    ),
    # The hub redirects downloads to these hosts.
    ExemptRequest("GET|HEAD", r".*(cdn|xethub).*\.(hf|huggingface)\.co", caller="huggingface_hub"),
    ExemptRequest(
        "GET|HEAD", r"openaipublic\.blob\.core\.windows\.net|chroma-onnx-models\.s3\.amazonaws\.com"
    ),
    ExemptRequest(
        "GET", r"raw\.githubusercontent\.com", r"/(BerriAI/litellm|nltk/nltk_data|pydantic/genai-prices)/.*"
    ),
    # Signing in to a cloud.
    ExemptRequest(host=r"(oauth2|sts|iamcredentials)\.googleapis\.com|login\.microsoftonline\.\w+"),
    ExemptRequest(host=r"(sts|oidc|portal\.sso)(\.[a-z0-9-]+)?\.amazonaws\.com"),
    ExemptRequest(host=r"metadata\.google\.internal|169\.254\.169\.254|169\.254\.170\.23?"),
    ExemptRequest(caller=CLOUD_SIGN_IN),
    # Tracing. MLflow can also read back earlier traces and files, so only its writes and setup pass.
    ExemptRequest(caller=TRACERS),
    ExemptRequest("POST|PUT|PATCH", path=r"(?!.*/(search|batchGet|list)).*", caller="mlflow"),
    ExemptRequest(
        "GET",
        path=r".*/(experiments/get(-by-name)?|runs/get|credentials-for-data-upload|server-info|version)",
        caller="mlflow",
    ),
)
# A library may do without these, as yfinance does when Yahoo refuses it a cookie or a crumb.
_SIGN_IN_REQUESTS = (
    ExemptRequest(host=r"(fc|guce|consent)\.yahoo\.com"),
    ExemptRequest(path=r".*/getcrumb"),
    ExemptRequest("POST", path=r".*/(token|access_token)/?"),
)


def is_housekeeping(method: str, host: str, port: int, path: str, callers: tuple[str, ...]) -> bool:
    """Return whether a request needs no vouching. `callers` comes from `calling_modules`."""
    if _matches(_HOUSEKEEPING, method, host, path, callers):
        return True
    return is_provider_call(host, port, callers) and _matches(_PROVIDER_REQUESTS, method, host, path, callers)


def is_housekeeping_connection(callers: tuple[str, ...]) -> bool:
    """Return whether a connection is for tracing, logging, debugging or the program's own workers."""
    workers = (
        "multiprocessing.managers|multiprocessing.forkserver|multiprocessing.resource_sharer|distributed"
    )
    return is_called_by(f"{TRACERS}|{CLOUD_SIGN_IN}|{workers}|logging.handlers|debugpy|pydevd", callers)


def is_housekeeping_program(command: str, callers: tuple[str, ...]) -> bool:
    """Return whether a library is only asking about the machine or the checkout, or signing in to a cloud."""
    libraries = (
        "platform|uuid|ctypes.util|distro|cpuinfo|matplotlib.font_manager|matplotlib.texmanager|mlflow"
        "|google.auth|botocore.credentials"
    )
    if is_called_by(f"{TRACERS}|{CLOUD_SIGN_IN}|{libraries}", callers):
        return True
    if command == "git version":  # GitPython runs this as it is imported
        return True
    return calling_library() is not None and _SYSTEM_INFO_COMMAND.fullmatch(command) is not None


def is_housekeeping_file(path: str, callers: tuple[str, ...]) -> bool:
    """Return whether a file is our own, a tracer's, a cloud credential, or a model or tokenizer."""
    libraries = (
        "huggingface_hub|chromadb.utils.embedding_functions|filelock|matplotlib.font_manager|mlflow"
        "|google.auth|botocore.credentials"
    )
    is_known = is_called_by(f"{_OUR_FILES}|{TRACERS}|{DOWNLOADERS}|{CLOUD_SIGN_IN}|{libraries}", callers)
    # Hugging Face keeps data sets in the same cache as models.
    return is_known and "datasets--" not in path


def is_sign_in(method: str, host: str, path: str) -> bool:
    """Return whether a request asks for a cookie or token. It needs vouching, but may go unanswered."""
    return _matches(_SIGN_IN_REQUESTS, method, host, path, ())


def _matches(
    table: Iterable[ExemptRequest], method: str, host: str, path: str, callers: tuple[str, ...]
) -> bool:
    return any(
        (not each.caller or is_called_by(each.caller, callers))
        and _compiled(each.method).fullmatch(method)
        and _compiled(each.host).fullmatch(host)
        and _compiled(each.path).fullmatch(path)
        for each in table
    )


_compiled = lru_cache(maxsize=None)(re.compile)


@lru_cache(maxsize=1024)
def is_called_by(packages: str, callers: tuple[str, ...]) -> bool:
    """Return whether any calling module is inside one of the packages, which are written `a|b.c`."""
    prefixes = tuple(f"{package}." for package in packages.split("|"))
    return any(f"{module}.".startswith(prefixes) for module in callers)


def is_provider_call(host: str, port: int, callers: tuple[str, ...]) -> bool:
    """Return whether a model's SDK is calling, or the host is known to serve models."""
    is_model_host = (host, port) in _answered_as_model or _MODEL_HOSTS.fullmatch(host) is not None
    return is_model_host or is_called_by(MODEL_CLIENTS, callers)


def note_model_host(host: str, port: int) -> None:
    _answered_as_model.add((host, port))
