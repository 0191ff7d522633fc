import math
import random
from collections import Counter

import pytest

from backsearch import NoCaptureError
from backsearch.archive import Archive, _changes, _search
from tests.archive.support import LATE, capture, found

WORDS = ["bank", "rate", "oil", "vote", "port", "storm", "gold", "tax"]
TIMES = [f"2026-01-0{day}T12:00:0{second}Z" for day in (1, 2, 3) for second in (0, 1)]


def random_captures(chance):
    texts = [" ".join(chance.choices(WORDS, k=chance.choice([2, 5, 150, 400]))) for _ in range(12)]
    return [
        capture(f"https://h{page % 3}.example/{page}", chance.choice(texts), chance.choice(TIMES))
        | {"title": chance.choice(["", *WORDS]), "publish_date": chance.choice([None, "2025-12-20", *TIMES])}
        for page in chance.choices(range(20), k=40)
    ]


def random_options(chance):
    choices = {
        "k": [1, 3, 100],
        "mode": [None, "dense", "bm25"],
        "allowed_domains": [None, None, ["h0.example", "h1.example"]],
        "blocked_domains": [None, ["h1.example"]],
        "max_age_days": [None, None, 0.5, 1, 30],
        "half_life_days": [None, 0.3, 7],
    }
    return {name: chance.choice(values) for name, values in choices.items()}


def brute_force(texts, query):
    counts = {url: Counter(text.split()) for url, text in texts.items()}
    mean = sum(count.total() for count in counts.values()) / len(counts)
    scores = Counter()
    for word in set(query.split()):
        holders = {url: count for url, count in counts.items() if word in count}
        weight = math.log(1 + (len(counts) - len(holders) + 0.5) / (len(holders) + 0.5))
        for url, count in holders.items():
            damping = _search.K1 * (1 - _search.B + _search.B * count.total() / mean)
            scores[url] += weight * count[word] * (_search.K1 + 1) / (count[word] + damping)
    return dict(scores)


def withdraw(archive, withdrawals):
    for url, time in withdrawals:
        archive.withdraw(url, on=time)


def check_guarantee(folder, seed, **options):
    chance = random.Random(seed)
    captures, cutoff = random_captures(chance), chance.choice(TIMES[1:-1])
    early, whole = Archive(folder / "early.db", **options), Archive(folder / "whole.db", **options)
    early.add(row for row in captures if row["crawl_date"] <= cutoff)
    withdrawals = [(row["url"], max(row["crawl_date"], chance.choice(TIMES))) for row in captures[:8]]
    withdraw(early, [(url, time) for url, time in withdrawals if time <= cutoff])
    chance.shuffle(captures)
    unwanted = [{**row, "url": row["url"].replace("//", "//gone.")} for row in random_captures(chance)[:12]]
    whole.add(chance.sample(captures[:20] + unwanted[:8], 28))
    for row in captures[15:30] + unwanted[8:]:
        whole.add([row])
    whole.withdraw(unwanted[0]["url"], on=TIMES[-1])
    whole.remove(
        urls=[row["url"] for row in unwanted if "h0" in row["url"]],
        domains=["gone.h1.example", "gone.h2.example"],
    )
    for row in captures[30:]:
        whole.add([row])
    withdraw(whole, withdrawals)
    if seed % 4 == 3:
        whole.upgrade()
    clean = Archive(folder / "clean.db", **options)
    clean.add(captures)
    withdraw(clean, withdrawals)
    assert whole.info() == clean.info()

    assert early.fingerprint(cutoff) == whole.fingerprint(cutoff) != whole.fingerprint(LATE)
    texts = {}
    for url in {row["url"] for row in captures}:
        times = [row["crawl_date"] for row in captures if row["url"] == url and row["crawl_date"] <= cutoff]
        if not times or any(gone == url and max(times) <= time <= cutoff for gone, time in withdrawals):
            with pytest.raises(NoCaptureError):
                whole.fetch(url, as_of=cutoff)
            continue
        page = whole.fetch(url, as_of=cutoff, prompt="oil tax")
        assert page == early.fetch(url, as_of=cutoff, prompt="oil tax")
        assert f"{page.crawl_date:%Y-%m-%dT%H:%M:%SZ}" == max(times)
        texts[url] = f"{page.title} {page.text}"
    for _ in range(8):
        query = " ".join(chance.sample(WORDS, chance.randint(1, 4)))
        for extra in (random_options(chance) for _ in range(3)):
            assert whole.search(query, as_of=cutoff, **extra) == early.search(query, as_of=cutoff, **extra)
        hits = whole.search(query, as_of=cutoff, k=100, mode="bm25").hits
        assert {hit.url: hit.score for hit in hits} == pytest.approx(brute_force(texts, query))
        assert hits == sorted(hits, key=lambda hit: (hit.score, hit.crawl_date), reverse=True)


@pytest.mark.parametrize("seed", range(16))
def test_later_captures_change_nothing(tmp_path, monkeypatch, word_model, seed):
    """Results depend on what was visible, and not on what came later, was removed, or was added first."""
    if seed % 2:
        monkeypatch.setattr(_changes, "FULL_SIZE", 600)
    check_guarantee(tmp_path, seed, hybrid="words" if seed >= 8 else False)


@pytest.mark.embedding
@pytest.mark.parametrize("seed", range(2))
def test_later_captures_change_nothing_in_hybrid(tmp_path, seed):
    """The guarantee holds with a real model's embeddings too."""
    check_guarantee(tmp_path, seed, hybrid=True)


@pytest.mark.embedding
def test_hybrid_finds_paraphrases(tmp_path):
    """An archive remembers its model, and finds a page that shares no word with the query."""
    Archive(tmp_path / "a.db", hybrid=True).close()
    archive = Archive(tmp_path / "a.db")
    assert found(archive, "anything") == []
    archive.add([capture("dog", "A puppy chased the ball."), capture("tax", "Parliament raised taxes.")])
    assert found(archive, "young dog playing", k=1) == ["dog"]
    assert found(archive, "young dog playing", mode="bm25") == []
    assert archive.search("dog", as_of=LATE).mode == "hybrid"
