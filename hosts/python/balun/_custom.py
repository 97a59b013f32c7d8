"""Declaring custom ops. JAX is imported only once one is called."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from balun._compile import compile
from balun._core import Error
from balun._custom_source import CSource, CudaSource
from balun._info import Device, devices

Function = Callable[..., Any]

LONGEST_NAME = 64


@dataclass(eq=False, repr=False)
class CustomOp:
    """Called with arrays by position and constants by keyword, like its reference."""

    reference: Function
    name: str
    cuda: CudaSource | Callable[..., CudaSource] | None
    c: str | CSource | Callable[..., str | CSource] | None
    kernel: Callable[..., None] | None
    fallback: bool

    def __call__(self, *operands: Any, **constants: Any) -> Any:
        from balun._custom_call import bind

        return bind(self, operands, constants)

    def __repr__(self) -> str:
        return f"<balun.CustomOp {self.name}>"

    def check(
        self,
        *operands: Any,
        device: str | Device | None = None,
        tolerance: float = 1e-5,
        **constants: Any,
    ) -> None:
        """Raise `Error` unless the op agrees with its reference on these operands.

        Every implementation is run on `device`, or on each device present that can run it. Floats
        may be off by `tolerance` times the largest finite result; all else must be equal.
        """
        import jax

        with jax.default_matmul_precision("highest"):
            wanted = jax.tree.leaves(self.reference(*map(jax.numpy.asarray, operands), **constants))
        chosen = devices() if device is None else [device]
        names = [d.name if isinstance(d, Device) else d for d in chosen]
        runs = [
            (field, name)
            for name in names
            for field, kind in (("c", "cpu"), ("cuda", "cuda"), ("kernel", ""))
            if name.startswith(kind) and getattr(self, field) is not None
        ]
        if not runs:
            raise Error(f"custom op '{self.name}' has no implementation for {' or '.join(names)}")

        for field, name in runs:
            only = {"cuda": None, "c": None, "kernel": None, field: getattr(self, field)}
            op = CustomOp(self.reference, self.name, fallback=False, **only)
            engine = compile(functools.partial(op, **constants), *operands, device=name)
            for number, got in enumerate(jax.tree.leaves(engine(*operands))):
                where = f"custom op '{self.name}', `{field}` on {name}: result {number}"
                compare(where, np.asarray(got), np.asarray(wanted[number]), tolerance)


def compare(where: str, got: np.ndarray, wanted: np.ndarray, tolerance: float) -> None:
    agrees = got == wanted
    if wanted.dtype.kind not in "biu":
        wide = wanted.astype(np.complex128)
        largest = np.abs(wide[np.isfinite(wide)]).max(initial=0)
        agrees = np.isclose(got.astype(np.complex128), wide, 0, tolerance * largest, equal_nan=True)
    if not agrees.all():
        first = tuple(np.argwhere(~agrees)[0].tolist())
        raise Error(
            f"{where} differs from the reference in {np.sum(~agrees)} of {wanted.size} elements; "
            f"at {list(first)} it is {got[first]}, expected {wanted[first]}"
        )


def custom_op(
    *,
    cuda: CudaSource | Callable[..., CudaSource] | None = None,
    c: str | CSource | Callable[..., str | CSource] | None = None,
    kernel: Callable[..., None] | None = None,
    name: str | None = None,
    fallback: bool = True,
) -> Callable[[Function], CustomOp]:
    """Give a JAX function a kernel of your own, which Balun runs in its place.

    `cuda` and `c` may be functions of the operands' shapes and types. `kernel` is portable: it is
    called with a `Tape`, the operands and the results. All three also get the op's keywords. A
    device that none suits runs the compiled reference, unless `fallback` is false.
    """
    if cuda is None and c is None and kernel is None:
        raise Error("a custom op needs at least one of cuda=, c= and kernel=")

    def declare(reference: Function) -> CustomOp:
        known_as = name or getattr(reference, "__name__", "custom")
        if name is None and cuda is None and c is None:  # no source has to spell it
            known_as = re.sub("[^A-Za-z0-9_]", "_", known_as)[:LONGEST_NAME]
        op = CustomOp(reference, known_as, cuda, c, kernel, fallback)
        functools.update_wrapper(op, reference, updated=())
        return op

    return declare
