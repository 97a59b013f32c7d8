"""Points the library at the NVRTC that pip installs, which is on no search path."""

import ctypes
import functools
import importlib.util
import os
from pathlib import Path


@functools.cache
def use_installed_nvrtc() -> None:
    spec = importlib.util.find_spec("nvidia")
    if "BALUN_NVRTC" in os.environ or spec is None:
        return

    folders = map(Path, spec.submodule_search_locations or ())
    found = [path for folder in folders for path in folder.glob("*/lib/libnvrtc.so.*")]
    if found:
        library = max(found, key=lambda path: path.name)
        # NVRTC opens this one by its bare name, which succeeds once it is loaded.
        for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
            ctypes.CDLL(str(builtins))
        os.environ["BALUN_NVRTC"] = str(library)
