"""Page histories that are too long for a cassette, or in another language, on the real MediaWiki."""

from datetime import datetime, timedelta

import pytest

from backsearch import BackSearchClient, NoCaptureError
from backsearch.sources import Wikipedia
from tests.web.articles import CUTOFF, LATER, MOVED, OLD, RECENT
from tests.web.mediawiki import MediaWiki

pytestmark = [pytest.mark.mediawiki, pytest.mark.usefixtures("unpaced")]


def client_of(wiki):
    return BackSearchClient(source=Wikipedia("tests@example.org", base_url=wiki.api_url), retry_timeout=0)


def test_a_move_is_found_behind_more_edits_than_one_reply_holds(tmp_path):
    times = (datetime(2021, 2, 1) + timedelta(hours=number) for number in range(520))
    edits = [(f"{at.isoformat()}Z", f"The strike goes on. FUTURE {at}") for at in times]
    with MediaWiki(tmp_path) as wiki:
        wiki.add({"Strike": [(OLD, "The strike goes on."), *edits]})
        wiki.move("Strike", "FUTURE victory", MOVED)
        wiki.index()
        client = client_of(wiki)
        assert client.fetch(f"{wiki.url}/wiki/Strike", as_of=CUTOFF).title == "Strike"
        with pytest.raises(NoCaptureError):
            client.fetch(f"{wiki.url}/wiki/FUTURE_victory", as_of=CUTOFF)
        assert [hit.title for hit in client.search("strike", as_of=CUTOFF).hits] == ["The strike goes on."]


@pytest.mark.parametrize(
    ("language", "redirect", "title"), [("de", "#WEITERLEITUNG", "Turm"), ("ne", "#REDIRECT", "Ein Licht.")]
)
def test_other_languages_words_for_redirects_and_moves(tmp_path, language, redirect, title):
    """Nepali puts the new name first in the summary of a move that replaces a redirect."""
    with MediaWiki(tmp_path, language) as wiki:
        wiki.add(
            {
                "Hafen": [(OLD, "Ein Kai.")],
                "Mole": [(RECENT, f"{redirect} [[Hafen]]")],
                "Turm": [(OLD, "Ein Licht.")],
                "FUTURE Ruine": [(MOVED, f"{redirect} [[Turm]]")],
            }
        )
        wiki.move("Hafen", "FUTURE Hafen", MOVED)
        wiki.move("Turm", "FUTURE Ruine", LATER)
        wiki.index()
        client = client_of(wiki)
        assert client.fetch(f"{wiki.url}/wiki/Mole", as_of=CUTOFF).title == "Hafen"
        for name in ("FUTURE_Hafen", "FUTURE_Ruine"):
            with pytest.raises(NoCaptureError):
                client.fetch(f"{wiki.url}/wiki/{name}", as_of=CUTOFF)
        assert [hit.title for hit in client.search("Licht", as_of=CUTOFF).hits] == [title]
