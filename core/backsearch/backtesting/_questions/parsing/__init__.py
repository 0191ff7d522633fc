"""Reading a forecast from a model's reply. In doubt, each reader raises `ValueError` with the reason."""

from backsearch.backtesting._questions.parsing.listings import find_option_probabilities, find_quantiles
from backsearch.backtesting._questions.parsing.numbers import read_number, read_share
from backsearch.backtesting._questions.parsing.probability import find_probability

__all__ = ["find_option_probabilities", "find_probability", "find_quantiles", "read_number", "read_share"]
