"""The signal handlers of a process that runs the user's tools for a long time."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Sequence


def handle_signals(numbers: Sequence[signal.Signals], handler: Callable[[], None]) -> None:
    """Has the running loop call `handler` for these signals, unless they are sent to a child that a tool has forked.

    Such a child inherits the loop's handlers. It would ignore the SIGTERM of `Pool.terminate`, and pass it on to us.
    """
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, handler)
    process, forking = os.getpid(), threading.local()

    def block() -> None:
        forking.process = os.getpid()
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def reset() -> None:
        if forking.process == process:  # The handlers of a child that forks again are its own.
            signal.set_wakeup_fd(-1)
            for number in numbers:
                signal.signal(number, signal.SIG_DFL)
        unblock()

    # A signal may reach the child before it has reset its handlers, so it waits until then.
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=reset)
