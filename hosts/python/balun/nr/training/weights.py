"""Files of weights: NumPy's .npz, with the arrays in the order of `Steps.weights`."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from balun._core import Error
from balun.nr._files import drafting
from balun.nr.inner import Steps

File = str | os.PathLike[str]


def write(path: File, arrays: Sequence[Any]) -> None:
    with drafting(Path(path)) as file:
        # The format has no bfloat16.
        np.savez(
            file, *(a.astype("f4") if a.dtype.kind == "V" else a for a in map(np.asarray, arrays))
        )


def read(path: File, like: Sequence[Any]) -> list[Any]:
    """Arrays of the same shapes and types as `like`, or an error."""
    most_bytes = 16 * sum(np.size(array) for array in like) + (256 << 20)
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if archive.zip and sum(m.file_size for m in archive.zip.infolist()) > most_bytes:
                raise Error(f"{os.fspath(path)}: unpacks to far more than the model's weights")
            arrays = [archive[f"arr_{number}"] for number in range(len(archive))]
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise Error(f"{os.fspath(path)}: is not a file of weights ({error!r})") from None

    if len(arrays) != len(like):
        raise Error(f"{os.fspath(path)}: has {len(arrays)} arrays, and the model needs {len(like)}")
    for number, (array, wanted) in enumerate(zip(arrays, like, strict=True)):
        if array.shape != np.shape(wanted):
            raise Error(
                f"{os.fspath(path)}: array {number} is {list(array.shape)}, "
                f"and the model needs {list(np.shape(wanted))}"
            )
    pairs = zip(arrays, like, strict=True)
    return [array.astype(np.asarray(wanted).dtype) for array, wanted in pairs]


def save(path: File, steps: Steps) -> None:
    """Writes the weights, atomically."""
    write(path, steps.weights)


def load(path: File, steps: Steps) -> Steps:
    """These steps, with the weights in the file."""
    return steps.with_weights(read(path, steps.weights))
