"""Running a backtest in a process of its own, which a test may kill or measure."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
PRELUDE = """
import functools, signal, sys
from backsearch.backtesting import backtest
from tests.backtesting.forecasters import *
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def in_new_process(code, *arguments):
    command = [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120, check=False)


def process_pool(workers=2):
    return ProcessPoolExecutor(workers, mp_context=multiprocessing.get_context("spawn"))
