"""Open a file of delimited text, Parquet or LIBSVM, each with its library's reader."""

import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import filterfalse
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from thalweg.tables.cells import MISSING_MARKS, NOTHING_MARKS, classify, first_rows
from thalweg.tables.layout import lay_out
from thalweg.tables.names import distinct_names, quoted
from thalweg.tables.sheet import Sheet
from thalweg.tables.table import Reading, Source

_LIBSVM_LINE = re.compile(r"^[-+\d.e]+([ \t]+(qid:\d+|\d+:[-+\d.eE]+))+[ \t]*(#.*)?$", re.MULTILINE)
_TABBED_HEADER = re.compile(r'\s*"?[^\W\d].*\t')
_BLANK = re.compile(r"[^\S\t]*")
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_OFFLINE = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}

# Nothing is skipped or typed here: short rows are padded, "#" starts no comment, and only padding is NULL.
_READ_TEXT = """
create table rows as select [*columns(*)] as cells from read_csv(
    $file, all_varchar = true, header = false, comment = '', null_padding = true, nullstr = chr(1),
    sample_size = -1, parallel = false, hive_partitioning = false, max_line_size = 16_000_000 {separator})
"""
# Padding hides title rows from DuckDB, so it is asked for them apart.
_SNIFF = """
select SkipRows, HasHeader from sniff_csv(
    $file, comment = '', nullstr = $missing, strict_mode = false, max_line_size = 16_000_000 {separator})
"""


def read_source(
    path: str | PathLike[str], reading: Reading | None = None, wanted: Sequence[str] = ()
) -> Source:
    """Read a file as far as the names of its columns. Names that are `wanted` help to tell its header."""
    path, reading = Path(path).expanduser(), reading or Reading()
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    separator = _NAMED_SEPARATORS.get(str(reading.separator).lower(), reading.separator)
    if separator is not None and len(separator) != 1:
        raise ValueError(f'--separator must be one character, "tab" or "space", not {quoted(separator)}.')
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"PK\x03\x04":
        raise ValueError(f"{path.name} is a workbook or an archive. Save the table as CSV or Parquet.")
    # DuckDB takes a name for a pattern or a URL, so it only ever sees a copy under a plain name.
    with (
        TemporaryDirectory() as folder,
        duckdb.connect(config={**_OFFLINE, "temp_directory": folder}) as database,
    ):
        copy = Path(folder, "table")
        database.execute("set enable_progress_bar = false")
        try:
            if signature == b"PAR1":
                shutil.copyfile(path, copy)
                return _read_parquet(database, copy, path.name)
            if _is_libsvm(_copy_text(path, copy, separator)) and separator is None:
                from thalweg.tables.libsvm import read_libsvm

                return read_libsvm(copy, path.name)
            return _read_text(database, copy, path.name, replace(reading, separator=separator), wanted)
        except duckdb.Error as error:
            cause = _cause(str(error).replace(str(copy), path.name))
            advice = "" if signature == b"PAR1" else " Mend the row or its quotes, or pass --separator."
            raise ValueError(f"{path.name} cannot be read: {cause}.{advice}") from None
        except RuntimeError as error:
            # DuckDB turns Ctrl-C during a query into this, and keeps no cause.
            if str(error) == "Query interrupted":
                raise KeyboardInterrupt from None
            raise


def _cause(message: str) -> str:
    """DuckDB's message on one line, without its advice, which names options that the user cannot set."""
    opening = re.split(r"\n(?:Possible|The search space|\n)", message)[0].split("Error: ", 1)[-1]
    return "; ".join(line[:120].strip(" .") for line in opening.splitlines())


def _copy_text(path: Path, copy: Path, separator: str | None) -> str:
    """Returns the text's beginning. The copy has no byte-order mark, blank line or foreign line end."""
    try:
        with (
            path.open(encoding="utf-8-sig") as text,
            copy.open("w+", encoding="utf-8", newline="") as written,
        ):
            lines: Iterable[str] = filterfalse(_BLANK.fullmatch, text)
            if separator == " ":
                # Columns that are aligned with spaces have several between them.
                lines = (re.sub(r"[ \t]+", " ", line.strip()) + "\n" for line in lines)
            written.writelines(lines)
            written.seek(0)
            beginning = written.read(1 << 16) + written.readline()
    except UnicodeDecodeError:
        raise ValueError(f'{path.name} is not UTF-8 text. Save it as "CSV UTF-8", or as Parquet.') from None
    if not beginning.strip():
        raise ValueError(f"{path.name} is empty.")
    return beginning


def _is_libsvm(beginning: str) -> bool:
    """A row of a table with times, such as "5<tab>12:30", has the same form, but its header has not."""
    return bool(_LIBSVM_LINE.search(beginning)) and not _TABBED_HEADER.match(beginning)


def _read_parquet(database: duckdb.DuckDBPyConnection, copy: Path, name: str) -> Source:
    stored = database.read_parquet(str(copy), hive_partitioning=False)
    stored.project("columns(*)::varchar").project("[*columns(*)] as cells").create("rows")
    names = distinct_names([" ".join(each.split()) for each in stored.columns])
    return Sheet(file=name, names=names, cells=classify(database, len(names)), decimal=".")


def _read_text(
    database: duckdb.DuckDBPyConnection, copy: Path, name: str, reading: Reading, wanted: Sequence[str]
) -> Source:
    given = {"separator": reading.separator} if reading.separator else {}
    option, arguments = ", sep = $separator" * len(given), {"file": str(copy), **given}
    database.execute(_READ_TEXT.format(separator=option), arguments)
    [(width,)] = database.execute("select coalesce(max(len(cells)), 1) from rows").fetchall()

    def sniff() -> tuple[int, bool]:
        missing = {"missing": ["", *MISSING_MARKS, *NOTHING_MARKS]}
        try:
            return database.execute(_SNIFF.format(separator=option), arguments | missing).fetchall()[0]
        except duckdb.InvalidInputException:
            return 0, True  # The rows differ in length, and the check of their lengths can say where.

    return lay_out(name, classify(database, width), first_rows(database), sniff, reading, wanted)
