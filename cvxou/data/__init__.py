"""From anything a user passes to ordered chunks. `reader.read` drives the stages:

sources, text, header   arrays, frames, Dask collections and files, as parts that yield tables
columns, stamps, cells  which columns are series, times and paths, and what their cells mean
rows, stream            batches of values, times and path labels, in order, here or on a cluster
clock, panel            the time axis, and the chunks that every pass sees
survey                  missing values, and the series and rows to keep
"""

from cvxou.data.clock import Clock
from cvxou.data.panel import Chunk, Panel
from cvxou.data.reader import read

__all__ = ["Chunk", "Clock", "Panel", "read"]
