"""What `make test-live` says before it spends anything."""

import os
import sys

MAX_COST = "0.10"

if __name__ == "__main__":
    where = os.environ.get("OPENREWARD_SEARCH_URL") or "the hosted service"
    print(
        f"This makes 5 searches and a few fetches at {where}: about $0.06, capped at ${MAX_COST}.", flush=True
    )
    if not os.environ.get("OPENREWARD_API_KEY", "").strip():
        sys.exit("Set OPENREWARD_API_KEY to run it. Nothing was sent.")
