"""Column names in forecasting sites' exports, for `load_questions(path, columns=KALSHI)`.

They are tested on made-up rows in each site's layout. An export's price is its last, and its text and options
may have been edited after the fact.
"""

# question_data.csv, from a Metaculus data download.
METACULUS = {
    "text": "Question Title",
    "kind": "Question Type",
    "options": "MC Options (All)",
    "asked_on": "Open Time",
    "outcome": "Resolution",
    "resolved_on": "Resolution Known Time",
}
# The files of Metaculus's bot tools need only this, and the columns of the outcome.
METACULUS_BOT = {"background": "background_info"}
# A JSON list of Manifold's binary markets. Do not map closeTime to deadline: it moves to the time of
# resolution, which the forecaster would then see.
MANIFOLD = {
    "kind": "outcomeType",
    "asked_on": "createdTime",
    "resolved": "isResolved",
    "outcome": "resolution",
    "resolved_on": "resolutionTime",
}
# A JSON list of markets from Polymarket's Gamma API.
POLYMARKET = {
    "resolution_criteria": "description",
    "options": "outcomes",
    "asked_on": "createdAt",
    "deadline": "endDate",
    "resolved": "closed",
    "outcome": "outcomePrices",
    "resolved_on": "closedTime",
}
# A page of markets from Kalshi's API.
KALSHI = {
    "id": "ticker",
    "text": "title",
    "kind": "market_type",
    "resolution_criteria": "rules_primary",
    "fine_print": "rules_secondary",
    "group": "event_ticker",
    "asked_on": "open_time",
    "outcome": "result",
    "resolved_on": "close_time",
}
# Prophet Arena's events, whose outcome is each market's payout.
PROPHET_ARENA = {
    "id": "submission_id",
    "text": "title",
    "options": "markets",
    "group": "event_ticker",
    "asked_on": "snapshot_time",
    "outcome": "market_outcome",
    "resolved_on": "close_time",
}
# Autocast's questions, whose outcome is an option's letter or a place on a scale.
AUTOCAST = {
    "kind": "qtype",
    "options": "choices",
    "asked_on": "publish_time",
    "outcome": "answer",
    "resolved_on": "close_time",
}
