"""From anything a user passes to ordered chunks. `reader.read` drives the stages:

options, names           the arguments, and columns by name
sources, text, header    arrays, frames, Dask collections and files, as parts that yield tables
cells, columns, stamps   what cells mean, and which columns are series, times and paths
layout, tables, rows     tables as batches of values, times and path labels, in order
stream                   passes over those batches, here or on Dask
clock, panel             the time axis, and the chunks that every pass sees
codes, survey            what is missing, and the series and rows to keep
"""

from cvxou.data.clock import Clock
from cvxou.data.panel import Chunk, Panel
from cvxou.data.reader import read

__all__ = ["Chunk", "Clock", "Panel", "read"]
