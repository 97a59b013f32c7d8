"""The batching rule that Balun's primitives share: `jax.vmap` of what they stand for."""

from collections.abc import Callable, Sequence
from typing import Any

import jax


def mapped(
    fn: Callable[..., Sequence[Any]], axes: Sequence[int | None]
) -> tuple[Callable[..., list[Any]], list[int | None]]:
    """`fn` over a batch, and a list that calling it fills with each result's batch axis.

    A result that is the same for the whole batch gets none, as `out_axes=None` demands.
    """
    out_axes: list[int | None] = []
    first = next(i for i, axis in enumerate(axes) if axis is not None)

    def one(*args: Any) -> tuple[list[Any], list[Any]]:
        results, trace = fn(*args), args[first]._trace
        varies = [getattr(y, "_trace", None) is trace and y.batch_dim is not None for y in results]
        out_axes[:] = [0 if batched else None for batched in varies]
        pairs = list(zip(results, varies, strict=True))
        return [y for y, batched in pairs if batched], [y for y, batched in pairs if not batched]

    def all_of(*args: Any) -> list[Any]:
        batched, shared = map(iter, jax.vmap(one, tuple(axes), (0, None))(*args))
        return [next(shared if axis is None else batched) for axis in out_axes]

    return all_of, out_axes
