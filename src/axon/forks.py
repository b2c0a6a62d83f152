"""Tells objects that the process forks, as it does under `multiprocessing`, Celery or `gunicorn --preload`.

A child inherits its parent's memory and descriptors, but only the thread that forked.
"""

# Hooks that were registered later run earlier. Ours wait for threads, so they must run before this module locks.
import concurrent.futures.thread  # noqa: F401
import os
import sys
import threading
from weakref import WeakSet


class ForkAware:
    """The base of an object with threads, locks or connections that a forked child must not share.

    A subclass overrides the hooks that it needs, and calls `follow_forks` once it is built.
    """

    def follow_forks(self) -> None:
        """Has this object's hooks called at every fork, for as long as the object lives."""
        with _lock:
            _followers.add(self)

    def before_fork(self) -> None:
        """Prepares for a fork. It runs in the parent, and may wait for other threads."""

    def after_fork_in_parent(self) -> None:
        """Undoes `before_fork`."""

    def after_fork_in_child(self) -> None:
        """Replaces what the child cannot use. Any lock may be held by a thread that is gone."""


def abandon(inherited: object) -> None:
    """Keeps an object of the parent's from being collected, since its clean-up would hang or reach the parent."""
    _abandoned.append(inherited)


def was_imported_before_fork(module: str) -> bool:
    """Returns whether this process is a fork of one that had imported `module`."""
    return module in _inherited_modules


_lock = threading.RLock()
_followers: WeakSet[ForkAware] = WeakSet()
_prepared: list[ForkAware] = []
_abandoned: list[object] = []
_inherited_modules: set[str] = set()


def _before() -> None:
    _lock.acquire()
    for follower in list(_followers):
        follower.before_fork()
        _prepared.append(follower)


def _after_in_parent() -> None:
    while _prepared:
        _prepared.pop().after_fork_in_parent()
    _lock.release()


def _after_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _prepared.clear()
    _inherited_modules.update(sys.modules)
    for follower in list(_followers):
        follower.after_fork_in_child()


os.register_at_fork(before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child)
