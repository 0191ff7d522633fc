import pytest

from backsearch import BackSearchClient, InvalidRequestError
from tests.archive.support import capture, found

CUTOFF = "2026-03-01T12:00:00Z"


@pytest.fixture
def minutes(archive):
    archive.add(
        [
            *(capture(f"old{number}", "minutes minutes", "2009-01-05") for number in range(30)),
            capture("month", "minutes of a meeting", "2026-01-30T12:00:00Z"),
            capture("recrawled", "minutes of a meeting", "2026-02-28", publish_date="2025-12-31T12:00:00Z"),
            capture("postdated", "minutes of a meeting", "2026-02-19T12:00:00Z", publish_date="2026-06-01"),
            capture("other", "weather", "2026-02-28"),
        ]
    )
    return archive


def scores(archive, **options):
    return {
        hit.url.rpartition("/")[2]: hit.score
        for hit in archive.search("minutes", as_of=CUTOFF, k=50, **options).hits
    }


def test_max_age_is_applied_inside_the_search(minutes):
    """Better old matches do not crowd out recent ones, the limit is inclusive, and scores stay."""
    assert found(minutes, "minutes", CUTOFF, max_age_days=30) == ["postdated", "month"]
    assert found(minutes, "minutes", CUTOFF, max_age_days=29.9) == ["postdated"]
    assert scores(minutes, max_age_days=60).items() < scores(minutes).items()
    hits = BackSearchClient(archive=minutes.path).search("minutes", as_of=CUTOFF, k=1, max_age_days=30).hits
    assert hits[0].url.endswith("postdated")


def test_a_score_halves_with_each_half_life(minutes):
    """Age runs from the earlier of publication and capture."""
    plain, decayed = scores(minutes), scores(minutes, half_life_days=10)
    shares = [(name, decayed[name] / plain[name]) for name in list(decayed)[:3]]
    assert shares == [("postdated", 1 / 2), ("month", 1 / 8), ("recrawled", 1 / 64)]
    assert len(scores(minutes, half_life_days=0.001)) == len(plain)


@pytest.mark.parametrize("option", ["max_age_days", "half_life_days"])
@pytest.mark.parametrize("value", [0, -1, float("nan"), "30", True])
def test_a_bad_number_of_days_is_refused(archive, option, value):
    with pytest.raises(InvalidRequestError, match=option):
        archive.search("minutes", as_of=CUTOFF, **{option: value})


@pytest.mark.parametrize(("cutoff", "shown"), [(CUTOFF, False), ("2026-06-01", True)])
def test_a_publish_date_past_the_cutoff_is_not_shown(archive, cutoff, shown):
    archive.add([capture("a", "minutes", publish_date="2026-06-01")])
    documents = [
        *archive.search("minutes", as_of=cutoff).hits,
        archive.fetch("https://news.example/a", as_of=cutoff),
    ]
    assert [(bool(document.publish_date), document.source) for document in documents] == [
        (shown, "archive")
    ] * 2
