import pytest

from tests.support.providers import World


@pytest.fixture
def world(monkeypatch):
    # Left alone, litellm downloads its price list when it is imported.
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")
    with World() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{running.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        yield running
