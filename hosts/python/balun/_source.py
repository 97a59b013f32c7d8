"""What can be told of a program without importing JAX."""

import importlib.util
import re
import sys

from balun._core import Error

BYTECODE_MAGIC = b"ML\xefR"
DYNAMIC_TYPE = re.compile(r"tensor<(\d+x)*\?")


def require_jax() -> None:
    if importlib.util.find_spec("jax") is None:
        raise Error("compiling a Python function needs JAX: pip install jax")


def is_plain_text(source: object, has_examples: bool) -> bool:
    """Whether Balun reads it without JAX. Every export holds bytecode, whose start is no UTF-8."""
    if not isinstance(source, str | bytes):
        return False
    if isinstance(source, bytes) and BYTECODE_MAGIC in source:
        return False
    if not has_examples:
        return True
    text = source if isinstance(source, str) else source.decode(errors="replace")
    return not DYNAMIC_TYPE.search(text)


def is_lowered(source: object) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(source, jax.export.Exported | jax.stages.Lowered)
