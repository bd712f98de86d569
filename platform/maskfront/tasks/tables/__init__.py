"""Files and hub data sets in, rows out. A format's library is imported only when a source needs it."""

from maskfront.tasks.tables.row import Row
from maskfront.tasks.tables.sources import read_lines, read_table

__all__ = ["Row", "read_lines", "read_table"]
