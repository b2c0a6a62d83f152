"""Standard input and output, for a process that speaks a protocol on them while it runs the user's tools."""

import os
import sys
from functools import partial


def take_stdio() -> tuple[int, int]:
    """Gives descriptors for the two. From now on, tools and their processes read nothing and print to stderr."""
    taken = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    os.register_at_fork(after_in_child=partial(_disconnect, list(taken)))
    return taken


def _disconnect(descriptors: list[int]) -> None:
    """The other end learns of our death when the pipes close, so a child that a tool has forked must not hold them."""
    nothing = os.open(os.devnull, os.O_RDWR)
    while descriptors:  # Emptied, since the numbers may mean other files by the time that the child forks.
        os.dup2(nothing, descriptors.pop(), inheritable=False)
    os.close(nothing)
