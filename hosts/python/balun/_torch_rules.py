"""Our own rules for the ATen operators that torchax 0.0.13 or PyTorch 2.12 lacks or gets wrong.

`RULES` take and give JAX arrays. `DECOMPOSITIONS` are written in PyTorch, and used by the export.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from jax import Array, lax

aten = torch.ops.aten


def for_each_axis(values: Sequence[int], rank: int) -> tuple[int, ...]:
    """One value may stand for all."""
    return tuple(values) * (rank // len(values))


def convolution(
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Array:
    """torchax mixes up the groups of a transposed one."""
    space = weight.shape[2:]
    stride, padding, dilation, output_padding = (
        for_each_axis(values, len(space)) for values in (stride, padding, dilation, output_padding)
    )

    edges, spread = [(p, p) for p in padding], (1,) * len(space)
    if transposed:
        by_group = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
        weight = jnp.flip(by_group.reshape(-1, *by_group.shape[2:]), range(2, weight.ndim))
        fronts = [d * (n - 1) - p for d, n, p in zip(dilation, space, padding, strict=True)]
        edges = [(front, front + more) for front, more in zip(fronts, output_padding, strict=True)]
        stride, spread = spread, stride

    y = lax.conv_general_dilated(
        x, weight, stride, edges, spread, dilation, feature_group_count=groups
    )
    return y if bias is None else y + bias.reshape(-1, *(1 for _ in space))


def angle(x: Array) -> Array:
    return jnp.angle(x if jnp.iscomplexobj(x) else jnp.where(x == 0, 0, x))  # -0.0 is not negative


def average_pool(
    rank: int,
    x: Array,
    window: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Array:
    """torchax also counts what a window of `ceil_mode` covers beyond the padding."""
    window, stride, padding = (for_each_axis(v, rank) for v in (window, stride or window, padding))

    edges, counts = [], np.ones(())
    for n, size, step, pad in zip(x.shape[-rank:], window, stride, padding, strict=True):
        limit = n + pad - size + (step if ceil_mode else 1)
        starts = np.arange(-pad, min(limit, n), step)
        margin = pad if count_padding else 0
        inside = np.minimum(starts + size, n + margin) - np.maximum(starts, -margin)
        counts = np.multiply.outer(counts, inside)
        edges.append((pad, max(int(starts[-1]) + size - n, 0)))

    batch = x.ndim - rank
    x = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    sums = lax.reduce_window(
        x, 0.0, lax.add, (1,) * batch + window, (1,) * batch + stride, [(0, 0)] * batch + edges
    )
    return jnp.divide(sums, divisor or counts.astype(x.dtype))


def complex_to_real_fft(x: Array, axes: Sequence[int], scaling: int, last_size: int) -> Array:
    """torchax loses an odd `last_size` when there are several axes."""
    sizes = [*(x.shape[axis] for axis in axes[:-1]), last_size]
    return jnp.fft.irfftn(x, sizes, axes, ("forward", "ortho", "backward")[scaling])


RULES: dict[Any, Callable[..., Array]] = {
    aten._fft_c2r.default: complex_to_real_fft,
    aten.angle.default: angle,
    aten.avg_pool2d.default: functools.partial(average_pool, 2),
    aten.avg_pool3d.default: functools.partial(average_pool, 3),
    aten.convolution.default: convolution,
}


def lstm(x: torch.Tensor, states: Sequence[torch.Tensor], *options: Any) -> Any:
    """PyTorch's decomposition gives the states one axis too many."""
    y, hidden, cell = torch._decomp.decompositions.lstm_impl(x, states, *options)
    return y, hidden.reshape(states[0].shape), cell.reshape(states[1].shape)


DECOMPOSITIONS = {aten.lstm.input: lstm}
