"""Standard input and output, for a process that speaks a protocol on them while it runs the user's tools."""

import os
import sys


def take_stdio() -> tuple[int, int]:
    """Gives descriptors for the two. From now on, tools and their processes read nothing and print to stderr."""
    taken = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return taken
