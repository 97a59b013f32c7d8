"""Points the library at the NVRTC that pip installs, which is on no search path."""

import functools
import importlib.util
import os
from pathlib import Path

from balun._info import Device


@functools.cache
def use_installed_nvrtc() -> None:
    spec = importlib.util.find_spec("nvidia")
    if "BALUN_NVRTC" in os.environ or spec is None:
        return

    folders = map(Path, spec.submodule_search_locations or ())
    found = [path for folder in folders for path in folder.glob("*/lib/libnvrtc.so.*")]
    if found:
        os.environ["BALUN_NVRTC"] = str(max(found, key=lambda path: path.name))


def device_name(device: str | Device | None) -> str | None:
    """The name for the library to open, which can then compile for that device."""
    name = device.name if isinstance(device, Device) else device
    if name != "cpu":
        use_installed_nvrtc()
    return name
