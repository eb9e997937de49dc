"""The limits on what a table may hold. docs/data.md states each."""

MAX_COLUMNS = 50_000
"""Columns in a table, keys in a JSON record, and numbers in a list column."""

MAX_CLASSES = 500

MAX_CATEGORIES = 20_000
"""Values of one column whose spelling the schema keeps. The others are told apart by their hashes."""

MAX_SPARSE_INDICES = 200_000
"""Sparse indices that get an encoded column of their own."""

MAX_RECORD_BYTES = 16 * 2**20
MAX_JSON_DEPTH = 32

MAX_WHOLE_FILE_BYTES = 2**27
"""A workbook or a JSON array is held in memory, where it takes some ten times its size."""

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 2**20, 2**14
"""Excel's own."""

MAX_MAGNITUDE = 1e30
"""Kernels work in single precision, which ends a little above this."""
