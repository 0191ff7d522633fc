"""One question at one date as a reinforcement-learning episode: a prompt, tools and a reward."""

from backsearch.backtesting._episodes.episode import Episode

__all__ = ["Episode"]
