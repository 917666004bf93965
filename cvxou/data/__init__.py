"""From anything a user passes to ordered chunks.

`reading.read` drives the stages:

    rows, parts             what all input becomes: parts that can be read alone, and the rows that they yield
    sources, files, text    arrays, frames, Dask collections and files, as parts
    cells, stamps, layout   which columns of a table are series, times and paths
    order, clock            time order, and the length of each step
    stream, passes          running a function over parts, or over chunks, here or on a cluster
    census, survey, panel   what is missing, which series to keep, and the result
"""

from cvxou.data.chunks import Chunk
from cvxou.data.clock import Clock
from cvxou.data.panel import Panel
from cvxou.data.reading import read

__all__ = ["Chunk", "Clock", "Panel", "read"]
