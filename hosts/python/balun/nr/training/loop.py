"""The training loop: steps with weights go in, and the same steps with better weights come out.

The slots of an update depend only on the seed and its number, and a checkpoint holds the weights
and the optimizer's state. So a run that is stopped and resumed ends as one that never stopped.
"""

from __future__ import annotations

import hashlib
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from balun._core import Error
from balun._trace import whole_text
from balun.nr.inner import Steps
from balun.nr.training import weights as files
from balun.nr.training.losses import Loss, nmse_db
from balun.nr.training.slots import Slots

_BETWEEN_LOOKS = 25  # updates: a look at the loss waits for the device
_BETWEEN_CHECKPOINTS_S = 10
_GAINS_KEPT = 1000


class Trained(NamedTuple):
    steps: Steps
    losses: Any  # a NumPy array with the mean loss of each update


class _State(NamedTuple):
    done: Array  # updates
    weights: list[Array]
    optimizer: Any
    losses: Array


def _adam(learning_rate: float, updates: int) -> Any:
    import optax

    rate = optax.warmup_cosine_decay_schedule(0, learning_rate, updates // 20, updates + 1)
    return optax.chain(optax.clip_by_global_norm(1), optax.adam(rate, b2=0.99))


class _Identity(NamedTuple):
    """Tells this run's checkpoint from another's."""

    digest: Any  # of an update's program, which has the steps, the loss and the optimizer in it
    gains: Any  # some of the fades', which a GPU need not draw twice to the last bit

    @classmethod
    def of(cls, update: Any, first: _State, slots: Slots) -> _Identity:
        digest = hashlib.sha256(whole_text(update, first, slots).encode())
        for array in jax.tree.leaves((first, slots.plans, slots.snr_db, slots.fades.delays_s)):
            digest.update(np.asarray(array).tobytes())

        shape = slots.fades.gains.shape
        places = tuple(np.random.RandomState(0).randint(shape, size=(_GAINS_KEPT, len(shape))).T)
        return cls(np.frombuffer(digest.digest(), np.uint8), np.asarray(slots.fades.gains[places]))

    def matches(self, other: _Identity) -> bool:
        is_near = np.allclose(self.gains, other.gains, 0, 0.01 * np.abs(self.gains).max())
        return is_near and np.array_equal(self.digest, other.digest)


def _save(path: Path, identity: _Identity, state: _State) -> None:
    files.write(path, [*identity, *jax.tree.leaves(state)])


def _resume(path: Path, identity: _Identity, first: _State) -> _State:
    if not path.exists():
        _save(path, identity, first)  # so that a bad path fails before the work, not after it

    advice = "is not the checkpoint of this training; remove it or name another file"
    try:
        digest, gains, *leaves = files.read(path, [*identity, *jax.tree.leaves(first)])
    except Error as error:
        raise Error(f"{error}, so it {advice}") from None
    if not identity.matches(_Identity(digest, gains)):
        raise Error(f"{path}: has other code, slots, settings or first weights, so it {advice}")
    state: _State = jax.tree.unflatten(jax.tree.structure(first), map(jnp.asarray, leaves))
    return state


def _updater(steps: Steps, loss: Loss, optimizer: Any, batch: int, seed: int) -> Any:
    import optax

    def mean_loss(weights: list[Array], slots: Slots, number: Array) -> Array:
        keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), number), batch)
        return jax.vmap(lambda key: loss(steps.with_weights(weights), slots, key))(keys).mean()

    def update(state: _State, slots: Slots) -> _State:
        value, gradients = jax.value_and_grad(mean_loss)(state.weights, slots, state.done)
        descent = jax.tree.map(jnp.conj, gradients)  # for complex weights
        changes, inside = optimizer.update(descent, state.optimizer, state.weights)
        weights = optax.apply_updates(state.weights, changes)
        return _State(state.done + 1, weights, inside, state.losses.at[state.done].set(value))

    return jax.jit(update)


def _require_finite(state: _State) -> None:
    if not all(np.isfinite(np.asarray(array)).all() for array in [state.losses, *state.weights]):
        raise Error(
            f"training diverged by update {int(state.done)}: the loss or a gradient is not finite; "
            "lower the learning rate, or look for a root or a quotient at zero"
        )


def train(
    steps: Steps,
    slots: Slots,
    loss: Loss = nmse_db,
    *,
    updates: int = 1000,
    batch: int = 32,
    learning_rate: float = 3e-3,
    optimizer: Any = None,
    seed: int = 0,
    checkpoint: files.File | None = None,
    progress: bool = True,
) -> Trained:
    """Trains `steps.weights`, on JAX's default device, with `batch` fresh slots for each update.

    `optimizer` is Optax's; by default Adam, whose rate warms up to `learning_rate` and then decays.
    16-bit weights are trained in float32. With a `checkpoint`, the same call goes on where it
    stopped.
    """
    from tqdm.auto import tqdm

    if not steps.weights:
        raise Error("steps: have no weights; give a step its arrays with jax.tree_util.Partial")
    if updates < 1 or batch < 1:
        raise Error(f"updates and batch: got {updates} and {batch}, need at least 1 of each")

    given = [jnp.asarray(array) for array in steps.weights]
    if not all(jnp.issubdtype(array.dtype, jnp.inexact) for array in given):
        raise Error("steps: have integers for weights; close over what is not to be trained")
    weights = [jnp.asarray(w, jnp.promote_types(w.dtype, np.float32)) for w in given]
    optimizer = optimizer or _adam(learning_rate, updates)
    state = _State(jnp.int32(0), weights, optimizer.init(weights), jnp.zeros(updates, np.float32))
    update = _updater(steps, loss, optimizer, batch, seed)
    if checkpoint:
        identity = _Identity.of(update, state, slots)
        state = _resume(Path(checkpoint), identity, state)

    saved_at = time.monotonic()
    with tqdm(total=updates, initial=int(state.done), disable=not progress, mininterval=1) as bar:
        for first in range(int(state.done), updates, _BETWEEN_LOOKS):
            last = min(first + _BETWEEN_LOOKS, updates)
            for _ in range(first, last):
                state = update(state, slots)

            _require_finite(state)
            recent = np.asarray(state.losses)[max(last - 8 * _BETWEEN_LOOKS, 0) : last]
            bar.set_postfix_str(f"loss {recent.mean():.4f}", refresh=False)
            bar.update(last - first)
            is_due = last == updates or time.monotonic() - saved_at >= _BETWEEN_CHECKPOINTS_S
            if checkpoint and is_due:
                _save(Path(checkpoint), identity, state)
                saved_at = time.monotonic()

    pairs = zip(state.weights, given, strict=True)
    trained: list[Any] = [np.asarray(new).astype(old.dtype) for new, old in pairs]
    return Trained(steps.with_weights(trained), np.asarray(state.losses))
