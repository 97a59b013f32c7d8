"""Points the library at the NVRTC that pip installs, which is on no search path."""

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
        os.environ["BALUN_NVRTC"] = str(max(found, key=lambda path: path.name))
