"""Hiding credentials in text and arguments."""

import base64

import pytest

from backsearch._support import secrets
from backsearch._support.secrets import (
    hide_secrets,
    is_secret_name,
    remember_credentials,
    remove_secrets,
    scrub,
    scrub_for_key,
)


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


KEY = "k3y0fTheFeed1234567890"


@pytest.fixture(autouse=True)
def forget_requests():
    yield
    secrets._sent_credentials.clear()
    secrets._sent_lookalikes.clear()
    secrets._sent_path_segments.clear()


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        ("https://feed.example/q", {"Authorization": f"Bearer {KEY}"}),
        ("https://feed.example/q", [(b"x-finnhub-token", KEY.encode())]),
        ("https://feed.example/q", {"X-RapidAPI-Key": KEY}),
        (
            "https://feed.example/q",
            {"authorization": "Basic " + base64.b64encode(f"{KEY}:".encode()).decode()},
        ),
        (f"https://feed.example/q?symbol=NVC&token={KEY}", {}),
        (f"https://me:{KEY}@feed.example/q", {}),
    ],
)
def test_a_credential_that_a_request_carried_is_removed_wherever_it_turns_up(url, headers):
    text = f"The key {KEY} has expired."
    assert remove_secrets(text) == text
    remember_credentials(url, headers)
    assert remove_secrets({"notes": [(text, 1)]}) == {"notes": [("The key *** has expired.", 1)]}
    assert scrub(text) == "The key *** has expired."
    assert scrub_for_key(text) == text
    assert secrets.remove_credentials_from_json(f'"{KEY} /q?apikey=demo"') == '"*** /q?apikey=demo"'


def test_a_key_that_was_sent_percent_encoded_is_removed_in_its_plain_form_too():
    remember_credentials(f"https://feed.example/q?apikey={KEY}%2B%3D")
    assert remove_secrets(f"The key {KEY}+= has expired.") == "The key *** has expired."


def test_a_key_that_starts_with_another_is_removed_whole():
    remember_credentials("https://feed.example/q", {"x-api-key": KEY, "x-api-secret": f"{KEY}-and-more"})
    assert remove_secrets(f"Signed with {KEY}-and-more.") == "Signed with ***."


def test_what_may_be_a_key_in_a_path_is_hidden_in_errors_but_not_in_data():
    url = f"https://feed.example/v6/{KEY}/latest"
    remember_credentials(url, {})
    assert scrub(f"500 for url: {url}") == "500 for url: https://feed.example/v6/***/latest"
    assert remove_secrets(url) == url


@pytest.mark.parametrize(
    "text",
    [
        "https://feed.example/q?page=2&apikey={}",
        '{{"next": "https://feed.example/q?page=2\\u0026token={}"}}',
        '<a href="/q?page=2&amp;api_key={}">next</a>',
    ],
)
def test_a_key_in_a_link_is_removed_though_no_request_carried_it(text):
    removed = remove_secrets(text.format(KEY))
    assert removed == text.format("***") == remove_secrets(removed)


def test_ordinary_data_is_returned_itself(monkeypatch):
    address = "0x" + "a1" * 20
    monkeypatch.setenv("OPENAI_API_KEY", "not-needed")
    monkeypatch.setenv("SORT_KEY", "published_at_in_utc")
    remember_credentials(
        f"https://feed.example/q?token={address}&key=GROSS_DOMESTIC_PRODUCT",
        {"Authorization": "Bearer not-needed", "Cookie": "America/New_York", "Accept": "application/json"},
    )
    answer = [
        {"token": address, "key": "GROSS_DOMESTIC_PRODUCT", "url": f"/q?token=ETH&appid=570&key={address}"},
        {"slug": "sk-hynix-posts-record-profit-2026", "sort": "published_at_in_utc"},
        "A cut is not-needed in America/New_York. Basic 2024-25 pay rose. Set token=5 for application/json.",
    ]
    assert remove_secrets(answer) is answer


def test_a_change_to_the_environment_is_seen(monkeypatch):
    assert remove_secrets(KEY) == KEY
    monkeypatch.setenv("FEED_KEY", KEY)
    assert remove_secrets(KEY) == "***"


def test_memory_is_bounded_and_keeps_the_key_that_is_in_use():
    for number in range(1000):
        remember_credentials(f"/q?apikey={KEY}", {"Authorization": f"Bearer short-lived-token-{number}"})
        assert remove_secrets(KEY) == "***"
    assert len(secrets._sent_credentials) <= 128
