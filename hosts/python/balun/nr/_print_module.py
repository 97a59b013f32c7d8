"""Prints a built-in StableHLO module, for the command line: `python -m ... KIND JSON_LIST`."""

import json
import sys

from balun._core import Error
from balun.nr import _modules
from balun.nr.config import Bounds


def main(kind: str, listed: str) -> None:
    arguments = json.loads(listed)
    try:
        if kind in ("demodulator", "channel"):
            text = _modules.cached(kind, *arguments)
        else:
            text = _modules.inner(kind, Bounds.from_tuple(arguments))
    except Error as error:
        sys.exit(f"balun: {error}")
    sys.stdout.buffer.write(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
