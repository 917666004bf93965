"""From anything a user passes to ordered chunks."""

from cvxou.data.chunks import Chunk
from cvxou.data.panel import Panel
from cvxou.data.reading import read

__all__ = ["Chunk", "Panel", "read"]
