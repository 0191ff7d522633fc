"""Runs one turn of a real Hermes agent, in Hermes's environment: turn.py MODEL_URL [BLOCK_DATE]"""

import json
import sys
from contextlib import nullcontext

from run_agent import AIAgent

from backsearch import FatalError, as_of

model_url, *date = sys.argv[1:]
agent = AIAgent(
    base_url=model_url,
    api_key="unused",
    provider="custom",
    model="scripted",
    enabled_toolsets=["backsearch"],
    skip_memory=True,
    skip_context_files=True,
    quiet_mode=True,
    tool_delay=0,
)
outcome = {}
try:
    # Hermes's own system prompt states the real date.
    with as_of(*date, allow_real_date=True) if date else nullcontext():
        outcome["answer"] = agent.run_conversation("Will the bank cut its rate?")["final_response"]
except FatalError as error:
    outcome["raised"] = type(error).__name__
print("\n" + json.dumps(outcome))
