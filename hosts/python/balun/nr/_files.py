"""Writes files atomically."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from balun._core import Error, replace_file


@contextmanager
def drafting(path: Path) -> Iterator[BinaryIO]:
    """Gives a file to write, which replaces `path` once it is whole."""
    draft = io.BytesIO()
    try:
        yield draft
    except ValueError as error:
        raise Error(f"cannot write {path}: {error}") from None
    replace_file(os.fsencode(path), draft.getvalue())
