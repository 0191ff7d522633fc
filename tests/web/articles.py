"""The history of the test wiki. Every article is made up, and all that is after `CUTOFF` says FUTURE."""

CUTOFF = "2021-01-01"
OLD, RECENT, LATER = "2019-03-01T10:00:00Z", "2020-06-01T10:00:00Z", "2023-03-10T10:00:00Z"
MOVED, MOVED_AGAIN = "2022-02-01T10:00:00Z", "2022-08-01T10:00:00Z"
HIDDEN = "2020-11-11T11:11:11Z"
HIDDEN_MOVE = "2022-11-11T11:11:11Z"

HARBOUR_BANK = """{{Infobox company
| name = Harbour Bank
| assets = {{US$|12 billion}}
}}
'''Harbour Bank''' is a lender in [[Port Town]], {{convert|5|km|mi}} from the sea. Its status is {{Status}}.

== Results ==
{|
! Year !! Profit
|-
| 2019 || 40 million
|}"""


def _article(name, rest="is a made-up subject."):
    return [(OLD, f"'''{name}''' {rest}")]


def _created_later(text):
    return [(LATER, f"FUTURE {text}")]


PAGES = {
    "Harbour Bank": [
        (OLD, "'''Harbour Bank''' is a new lender."),
        (RECENT, HARBOUR_BANK),
        (LATER, "'''Harbour Bank''' was a lender until its FUTURE collapse. [[Category:Defunct banks]]"),
    ],
    "Template:Status": [(OLD, "sound"), (LATER, "FUTURE ruin")],
    "Collapse of Harbour Bank": _created_later("collapse of the lender Harbour Bank."),
    "Port Town": _article("Port Town", "is a town. The lender Harbour Bank has its office there."),
    "HB": [(OLD, "#REDIRECT [[Harbour Bank#Results]]"), (LATER, "#REDIRECT [[Collapse of Harbour Bank]]")],
    "Harbor Bank": [(LATER, "#REDIRECT [[Harbour Bank]]")],
    "Dock Savings": [*_article("Dock Savings", "is a lender."), (LATER, "#REDIRECT [[Harbour Bank]]")],
    "Pier Fund": [(OLD, "#REDIRECT [[Port Town]]"), (LATER, "FUTURE '''Pier Fund''' is a lender.")],
    "Circle one": [(OLD, "#REDIRECT [[Circle two]]")],
    "Circle two": [(OLD, "#REDIRECT [[Circle one]]")],
    "Lighthouse": [
        *_article("Lighthouse", "stands."),
        (HIDDEN, "Vandalism."),
        ("2021-01-01T23:59:59Z", "'''Lighthouse''' is lit."),
        ("2021-01-02T00:00:00Z", "FUTURE"),
    ],
    "Café & Co? 100%": _article("Café & Co? 100%"),
    "Removed": _article("Removed"),
    # These are renamed in `build`.
    "Chirper": _article("Chirper", "is a messaging service."),
    "Chirp": [(OLD, "#REDIRECT [[Chirper]]")],
    "Wishful link": [(OLD, "#REDIRECT [[FUTURE Zed]]")],
    "Ferry strike": [(OLD, "Since May the ferry crews have stayed ashore.")],
    "Tram strike": [(OLD, "Since June the tram crews have stayed home.")],
    "Bus strike": [(OLD, "Since July the bus crews have stayed away.")],
    "Mill": _article("Mill"),
    "Comet": _article("Comet", "is a ship."),
    "Comet (train)": _article("Comet", "is a train."),
    "Quay": _article("Quay"),
    "Old name": _article("Renamed early"),
    "Guarded": _article("Guarded"),
    "Stormy": _article("Stormy"),
    "Market draft": _article("Market"),
    "FUTURE market": _created_later("market."),
    "Rope works": [
        (OLD, "Rope is made here."),
        (MOVED, "Rope is made here.", "moved page [[FUTURE forged summary]] to [[Rope works]]"),
    ],
}


def build(wiki):
    wiki.add(PAGES)
    wiki.move("Old name", "Renamed early", RECENT)
    wiki.protect("Guarded", RECENT)
    wiki.delete("Removed", MOVED)
    wiki.move("Chirper", "FUTURE Zed", MOVED, reason="See [[Chirper]] and [[Talk:Chirper]]")
    wiki.move("Ferry strike", "FUTURE ferry victory", MOVED)
    # Twice in one second, and leaving no redirect.
    wiki.move("Mill", "FUTURE mill", MOVED, redirect=False)
    wiki.move("FUTURE mill", "FUTURE factory", MOVED, redirect=False)
    # Another page takes over the name.
    wiki.move("Comet", "FUTURE wreck", MOVED, redirect=False)
    wiki.move("Comet (train)", "Comet", MOVED_AGAIN)
    # There and back.
    wiki.move("Quay", "FUTURE quay", MOVED)
    wiki.move("FUTURE quay", "Quay", MOVED_AGAIN)
    wiki.protect("Stormy", MOVED, reason="See [[FUTURE storm]]")
    wiki.move("Bus strike", "FUTURE bus defeat", HIDDEN_MOVE)
    wiki.hide(HIDDEN_MOVE, "summary")
    wiki.merge_history("Market draft", "FUTURE market", "2024-01-01T00:00:00Z")
    wiki.hide(HIDDEN)
    wiki.index()
