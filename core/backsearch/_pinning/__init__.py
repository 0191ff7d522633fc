"""Holding other people's tools and stores to the cutoff: `pin_tool`, `trust_tool` and the date filter."""
