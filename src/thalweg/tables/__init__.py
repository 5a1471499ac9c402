"""Read a user's table: `read_source` finds its columns, and `Source.table` gives each its type."""

from thalweg.tables.reading import read_source
from thalweg.tables.table import Kind, Reading, Source, Table, Text, number_label

__all__ = ["Kind", "Reading", "Source", "Table", "Text", "number_label", "read_source"]
