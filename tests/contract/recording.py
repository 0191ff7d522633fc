"""How cassettes are recorded and replayed."""

import os
from contextlib import contextmanager
from pathlib import Path

import vcr

CASSETTES = Path(__file__).parents[2] / "cassettes"
RECORDING = os.environ.get("RECORD_CASSETTES") == "1"
NO_SERVER = "http://127.0.0.1:9"


def _without_port(request):
    request.uri = f"http://127.0.0.1{request.path}"
    return request


def _without_incidental_headers(response):
    kept = ("content-type", "retry-after")
    headers = {name: value for name, value in response["headers"].items() if name.lower() in kept}
    return {**response, "headers": headers}


_recorder = vcr.VCR(
    cassette_library_dir=str(CASSETTES),
    # Every request is a POST to one of two paths, so without the body the wrong reply would be played.
    match_on=["method", "path", "body"],
    filter_headers=["x-api-key"],
    before_record_request=_without_port,
    before_record_response=_without_incidental_headers,
)


@contextmanager
def cassette(name, *, record=False):
    """Replay a cassette, all of it and with no network, or record it anew."""
    if record:
        (CASSETTES / f"{name}.yaml").unlink(missing_ok=True)
    with _recorder.use_cassette(f"{name}.yaml", record_mode="all" if record else "none") as tape:
        yield tape
    assert record or tape.all_played, f"{name}.yaml holds requests that are no longer made: run make record"
