"""A new home folder for a program, so that it finds nothing that it kept from a live run."""

import atexit
import os
import shutil
import site
import tempfile
from pathlib import Path

from backsearch._gateway.marks import marks_path
from backsearch._support.options import ARCHIVE_VARIABLE, CACHE_VARIABLE, from_environment

_MODEL_CACHES = "chroma huggingface llama_index tiktoken torch whisper"
# For each variable: its folder's usual place in a home, and the credentials and models to link from there.
_FOLDERS = {
    "HOME": ("", ".aws .azure .databrickscfg .netrc .oci .ollama nltk_data Library/Caches/llama_index"),
    "XDG_CACHE_HOME": (".cache", _MODEL_CACHES),
    "XDG_CONFIG_HOME": (".config", "gcloud"),
    "XDG_DATA_HOME": (".local/share", ""),
    "XDG_STATE_HOME": (".local/state", ""),
    "APPDATA": ("AppData/Roaming", "gcloud nltk_data"),
    "LOCALAPPDATA": ("AppData/Local", "llama_index"),
}


def move_to_new_home() -> Path:
    """Point this process at an empty home folder, which is removed when it ends, and return that."""
    # First resolve our own paths that depend on the real home.
    marks_path()
    for variable in (ARCHIVE_VARIABLE, CACHE_VARIABLE):
        if path := from_environment(variable):
            os.environ[variable] = str(Path(path).expanduser().absolute())
    os.environ["PYTHONUSERBASE"] = site.getuserbase()

    real_home, home = Path.home(), Path(tempfile.mkdtemp(prefix="backsearch-home-")).resolve()
    owner = os.getpid()  # a forked child must not remove it

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(home, ignore_errors=True)

    for variable, (place, kept) in _FOLDERS.items():
        real_folder = Path(from_environment(variable) or real_home / place)
        for name in kept.split():
            # Some libraries look in the usual place, whatever the variable says.
            if target := next(filter(Path.exists, (real_folder / name, real_home / place / name)), None):
                (home / place / name).parent.mkdir(parents=True, exist_ok=True)
                (home / place / name).symlink_to(target.absolute())
        if variable in os.environ:
            (home / place).mkdir(parents=True, exist_ok=True)
            os.environ[variable] = str(home / place)
    os.environ["USERPROFILE" if os.name == "nt" else "HOME"] = str(home)
    return home
