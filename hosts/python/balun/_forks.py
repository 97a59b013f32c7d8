"""Locks for a process that may fork. One that another thread holds then is never released."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from balun._core import Error

Lock = AbstractContextManager[object]

_owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_tracers: list[tuple[int, int]] = []  # the process and the thread of each trace that is under way


def lock_for_each_process() -> Callable[[], Lock]:
    """For work that leaves nothing half done, such as compiling."""
    locks: dict[int, Lock] = {}
    return lambda: locks.setdefault(os.getpid(), threading.RLock())


def lock_for(owner: object, kind: Callable[[], Lock] = threading.Lock) -> Lock:
    """The `_lock` of an object with state. If that is changing at a fork, the child is refused."""
    _owners[id(owner)] = owner
    return kind()


@contextmanager
def tracing() -> Iterator[None]:
    """JAX waits for whoever traces the same function, even one that a fork has left behind."""
    me = os.getpid(), threading.get_ident()
    if any(process != me[0] and thread != me[1] for process, thread in _tracers[:]):
        raise Error("JAX cannot trace here: another thread was tracing when the process forked")
    _tracers.append(me)
    try:
        yield
    finally:
        _tracers.remove(me)


class _Refusal:
    def __enter__(self) -> None:
        raise Error("another thread was using this when the process forked: make a new one")

    def __exit__(self, *exception: object) -> None:
        pass


def _refuse_what_was_in_use() -> None:
    for key, owner in list(_owners.items()):
        lock = getattr(owner, "_lock", threading.Lock())
        if lock.acquire(blocking=False):
            lock.release()
        else:
            owner._lock = _Refusal()
            del _owners[key]


os.register_at_fork(after_in_child=_refuse_what_was_in_use)
