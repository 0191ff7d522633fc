import re
import subprocess
import sys

import pytest

from tests.support.service import KEY


@pytest.fixture(scope="session")
def serve_url():
    """The address of `backsearch serve --sample`, which demands `KEY`."""
    command = [sys.executable, "-m", "backsearch", "serve", "--sample", "--port", "0", "--api-key", KEY]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\d+", said)):
                line = server.stdout.readline()
                assert line, f"the server stopped: {said}"
                said += line
            yield address[0]
        finally:
            server.terminate()
