"""Hiding credentials in text and arguments."""

import pytest

from backsearch._support.secrets import hide_secrets, is_secret_name, scrub


@pytest.mark.parametrize(
    "name",
    ["api_key", "apikey", "apiKey", "X-Api-Key", "token", "access_token", "client_secret", "X-Amz-Signature"],
)
def test_names_of_secrets(name):
    assert is_secret_name(name)


@pytest.mark.parametrize("name", ["date_key", "sort_key", "max_tokens", "stop_token", "author", "keywords"])
def test_names_that_only_look_like_them(name):
    assert not is_secret_name(name)


@pytest.mark.parametrize(
    "text",
    [
        "429 Client Error: Too Many Requests for url: https://feed.example/q?symbol=NVC&apikey={}",
        "Max retries exceeded with url: /v1/quote?token={}&symbol=NVC (Caused by ...)",
        "https://feed.example/?next=%2Fq%26api_key%3D1&key={}#top",
        "postgresql://{}@db.example/prices",
        "    fetch(symbol='NVC', api_key='{}')",
        '{{"symbol":"NVC","api_key":"{}"}}',
        "{{'headers': {{'x-api-key': '{}'}}}}",
        '"{{\\"token\\": \\"{}\\"}}"',
        "Authorization: Bearer {} was refused",
    ],
)
def test_a_key_is_hidden_and_the_rest_is_kept(text):
    scrubbed = scrub(text.format("hunter2hunter2"))
    assert scrubbed == text.format("***")


@pytest.mark.parametrize(
    "text",
    [
        "The key: rates will rise. Basic materials fell, as did bearer bonds.",
        "https://news.example/sk-hynix-posts-record-profit-2026?page=2&sort_key=date",
        "if token == other: max_tokens=100",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert scrub(text) == text


def test_a_key_with_no_name_before_it_is_known_by_its_value_or_shape(monkeypatch):
    monkeypatch.setenv("FEED_API_KEY", "from-the-environment")
    text = "/v1/from-the-environment/q and given-by-the-caller and sk-proj-0123456789abcdef"
    assert scrub(text, known=["given-by-the-caller", "q"]) == "/v1/***/q and *** and ***"


def test_arguments_are_hidden_at_any_depth():
    arguments = {"symbol": "NVC", "token": "ETH", "feeds": [{"url": "/q?apikey=abc", "password": None}]}
    shown = {"symbol": "NVC", "token": "***", "feeds": [{"url": "/q?apikey=***", "password": None}]}
    assert hide_secrets(arguments) == shown
