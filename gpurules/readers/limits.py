"""Sizes past which a file is refused. Each is far above real use."""

MAX_LINE_LENGTH = 64_000_000
"""Characters in a line, or in a cell that spans lines."""
MAX_COLUMNS = 100_000
"""Columns of a table. A sparse matrix has no such limit."""
MAX_SPARSE_TABLE_CELLS = 200_000_000
"""Rows times columns of a table whose file leaves cells out, as sparse ARFF and JSON can."""
MAX_EMPTY_GRID = 5_000_000
"""Rows times columns of a sheet in which under one cell in a hundred is filled."""
MAX_WORKBOOK_BYTES = 4_000_000_000
"""Unpacked."""
