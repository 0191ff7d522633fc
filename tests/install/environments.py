"""Virtual environments outside the checkout, which hold only what a test puts in them."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
UV = (sys.executable, "-m", "uv", "--quiet")


def run(*command, cwd, variables=None, status=0, stderr=False):
    """What a command printed: on stdout, and on stderr too if that is asked for or it is meant to fail."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**inherited, **(variables or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1200,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr if stderr or status else done.stdout


@dataclass(frozen=True)
class Environment:
    folder: Path

    @classmethod
    def create(cls, folder, *requirements):
        run(*UV, "venv", "--python", sys.executable, "venv", cwd=folder)
        if requirements:
            run(*UV, "pip", "install", "--python", "venv", *requirements, cwd=folder)
        return cls(folder)

    def run(self, program, *arguments, **options):
        return run(self.folder / "venv" / "bin" / program, *arguments, cwd=self.folder, **options)

    def python(self, code, **options):
        return self.run("python", "-c", code, **options)

    def has(self, module):
        return self.python(f"import importlib.util as u; print(bool(u.find_spec({module!r})))") == "True\n"
