"""The position of an event in its run. This is the only code that builds or reads one."""

from collections.abc import Iterator
from typing import Final


class Position(str):
    """A place in a run or a request, such as `/0/3/1`: attempt 0, step 3, call 1.

    A position depends on no timing and no prompt text, so a replay finds each event where it left it.
    The positions of a child agent go on from that of the call which started it.
    A segment may also be a word, as in `/0/3/1/approval`.

    A position is stored, hashed and shown as its text, so it is a `str`.
    """

    __slots__ = ()

    def __truediv__(self, segment: int | str) -> "Position":
        """The position one level below this one."""
        return Position(f"{self}/{segment}")

    @property
    def is_root(self) -> bool:
        """Whether this is the run or the request itself."""
        return not self

    @property
    def depth(self) -> int:
        """The number of segments."""
        return self.count("/")

    @property
    def parent(self) -> "Position":
        """The position one level above. The root is its own parent."""
        return Position(self.rpartition("/")[0])

    @property
    def name(self) -> str:
        """The last segment."""
        return self.rpartition("/")[2]

    @property
    def is_numbered(self) -> bool:
        """Whether the last segment is a number."""
        return self.name.isdigit()

    @property
    def number(self) -> int:
        """The last segment, for a position that `is_numbered`."""
        return int(self.name)

    def is_within(self, outer: "Position") -> bool:
        """Whether this is `outer`, or lies below it."""
        return self == outer or self.is_below(outer)

    def is_below(self, outer: "Position") -> bool:
        """Whether this lies any number of levels below `outer`."""
        return self.startswith(f"{outer}/")

    def is_child_of(self, parent: "Position") -> bool:
        """Whether this lies exactly one level below `parent`."""
        return not self.is_root and self.parent == parent

    def cut_to(self, depth: int) -> "Position":
        """The first `depth` segments."""
        return Position("/".join(self.split("/")[: depth + 1]))

    def lineage(self) -> Iterator["Position"]:
        """This position, its parent, and so on up to the root."""
        position = self
        while not position.is_root:
            yield position
            position = position.parent
        yield position

    def relative_to(self, outer: "Position") -> "Position":
        """The segments that follow those of `outer`."""
        return Position(self.removeprefix(outer))

    def extended_by(self, relative: "Position") -> "Position":
        """This position, followed by the segments of `relative`."""
        return Position(f"{self}{relative}")


ROOT: Final = Position("")
"""The run or the request itself."""

INPUT: Final = ROOT / "input"
"""Where a run's input is held, outside the chain, since no shield has seen it yet."""

CONTEXT: Final = ROOT / "context"
"""Where a run's context is held, outside the chain, so that no reader of the chain learns it."""

MASKS: Final = ROOT / "masks"
"""Below this, the real values of a run's masks are held, outside the chain."""

STOPPED: Final = ROOT / "stopped"
"""Below this, a run with sealed rows holds what its shields stopped, so that it can erase the copies when it ends."""

DRAFT: Final = ROOT / "draft"
"""Where the answer of a streamed run is held while the model writes it."""

ENSEMBLE_START: Final = ROOT / ""
"""No real lane. Before a cluster spreads an ensemble over its workers, one of them leases this to record `Started`."""
