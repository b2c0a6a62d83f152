"""The logging, the signal handlers and the standard streams of a process that runs the user's tools for a long time."""

import asyncio
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

DRAIN_SECONDS = 20.0
"""How long a model call or a tool that has begun may take to finish, once the process is told to stop."""


def start_logging() -> None:
    """Sends Axon's log to standard error, with the time of each line."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("axon").setLevel(logging.INFO)


def handle_signals(numbers: Sequence[signal.Signals], handler: Callable[[], None]) -> None:
    """Has the running loop call `handler` for these signals, unless they are sent to a child that a tool has forked.

    Such a child inherits the loop's handlers. It would ignore the SIGTERM of `Pool.terminate`, and pass it on to us.
    """
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, handler)
    pid = os.getpid()
    forking = threading.local()

    def block() -> None:
        forking.pid = os.getpid()
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def reset_in_child() -> None:
        if forking.pid == pid:  # The handlers of a child that forks again are its own.
            signal.set_wakeup_fd(-1)
            reset_signals(numbers)
        unblock()

    # A signal may reach the child before it has reset its handlers, so it waits until then.
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=reset_in_child)


def reset_signals(numbers: Sequence[signal.Signals]) -> None:
    """Gives these signals their default action again, which ends the process at once."""
    for number in numbers:
        signal.signal(number, signal.SIG_DFL)


def take_stdio() -> tuple[int, int]:
    """Returns private descriptors for standard input and output, for a process that speaks a protocol on them.

    From now on, tools and the processes that they start read nothing, and what they print goes to standard error.
    """
    incoming = os.dup(0)
    outgoing = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    # The other end learns of our death when the pipes close, so a child that a tool has forked must not hold them.
    os.register_at_fork(after_in_child=partial(_point_at_devnull, [incoming, outgoing]))
    return incoming, outgoing


def _point_at_devnull(descriptors: list[int]) -> None:
    devnull = os.open(os.devnull, os.O_RDWR)
    while descriptors:  # The list is emptied, since the numbers may mean other files by the time that the child forks.
        os.dup2(devnull, descriptors.pop(), inheritable=False)
    os.close(devnull)
