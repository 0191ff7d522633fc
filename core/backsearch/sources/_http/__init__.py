"""The hosted service as a source: cache, budget, retries and HTTP."""
