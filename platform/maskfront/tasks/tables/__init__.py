"""Files and hub data sets in, rows out. pyarrow and `datasets` are imported only when a source needs them."""

from maskfront.tasks.tables.row import Row
from maskfront.tasks.tables.sources import read_lines, read_table

__all__ = ["Row", "read_lines", "read_table"]
