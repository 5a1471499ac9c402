"""Cut the table out of the rows that DuckDB read, and stop where that reading is doubtful."""

import re
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from thalweg.tables.cells import HEAD, Cells, Content
from thalweg.tables.names import counted, distinct_names, folded, listed, quoted
from thalweg.tables.sheet import Sheet
from thalweg.tables.table import Array, Reading

# What is left when a row such as 1,5;2,5 is split at its decimal commas.
_OTHER_SEPARATOR = re.compile(r"^\d+[;|\t]|[;|\t] ?-?\d+$")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def lay_out(
    file: str,
    cells: Cells,
    head: list[list[str]],
    sniff: Callable[[], tuple[int, bool]],
    reading: Reading,
    wanted: Sequence[str],
) -> Sheet:
    """`head` is the top of `cells` as text. `sniff` gives the titles and header that DuckDB finds."""
    names = {folded(name) for name in wanted}
    lengths = (cells.content != Content.ABSENT).sum(axis=1)
    named = _named_row(cells, head, names)
    top, has_header = _sniffed_row(file, cells, *sniff()) if named is None else (named, True)
    titles = [next(filter(None, row)) for row in head[:top] if any(row)]
    first, cells, lengths = head[top], cells[top:], lengths[top:]
    if reading.separator is None:
        _check_split(file, first, lengths[0], names, reading.header)
    has_header = has_header if reading.header is None else reading.header
    width = _even_width(file, cells, lengths, has_header)
    if reading.header is None:
        _check_header(file, first[:width], cells[:1000, :width], has_header, named is not None)
    # NumPy writes its header as a comment.
    header = [first[0].removeprefix("# "), *first[1:width]] if has_header else [""] * width
    body = cells[int(has_header) :, :width]
    _refuse_total(file, body)
    notes = [f"Skipped {counted(len(titles), 'row')} above the table: {listed(titles, 2)}."] if titles else []
    if not has_header:
        notes.append(f"The file has no header, so its columns are column1 to column{width}.")
    return Sheet(
        file=file,
        names=distinct_names(header),
        has_header=has_header,
        notes=notes,
        cells=body,
        decimal=reading.decimal,
    )


def _named_row(cells: Cells, head: list[list[str]], wanted: set[str]) -> int | None:
    """The row in which a name that the user gave stands, no lower than the first full one."""
    counts = [sum(map(bool, row)) for row in head]
    for place in range(counts.index(max(counts)) + 1):
        content = cells.content[place]
        is_title = head[place][0] and counts[place] == 1 < max(counts)
        is_data = place > 0 and content[0] == Content.NUMBER
        words = (word.removeprefix("# ") for word in compress(head[place], content > Content.NUMBER))
        if not (is_title or is_data) and wanted.intersection(map(folded, words)):
            return place
    return None


def _sniffed_row(file: str, cells: Cells, top: int, has_header: bool) -> tuple[int, bool]:
    """DuckDB's first row and its word on it, unless that is an empty row, or lies below rows of data."""
    filled = (cells.content[: HEAD + 1] > Content.EMPTY).sum(axis=1)
    is_lost = top >= min(HEAD, len(filled) - 1)
    if top and not is_lost:
        # It takes all that stands above longer rows for titles. Kept, those show as the odd ones.
        has_number = (cells.content[:top] == Content.NUMBER).any(axis=1)
        is_lost = ((filled[:top] > 1) & (has_number | (2 * filled[:top] > filled.max()))).any()
    start = 0 if is_lost else top
    if not filled[start:HEAD].any():
        raise ValueError(f"{file} has no table in its first {counted(HEAD, 'row')}.")
    first = start + int(filled[start:].nonzero()[0][0])
    return first, has_header or first != top


def _even_width(file: str, cells: Cells, lengths: Array, has_header: bool) -> int:
    filled = cells.content > Content.EMPTY
    # Separators at the end of every row make no column.
    width = int(np.flatnonzero(filled[:, : lengths[0]].any(axis=0))[-1]) + 1
    ragged = filled.any(axis=1) & ((lengths < width) | filled[:, width:].any(axis=1))
    if ragged.any():
        row = int(ragged.argmax())
        raise ValueError(
            f"{file}: row {row + 1 - has_header}, which begins {quoted(cells.text(row, 0))}, has "
            f"{counted(lengths[row], 'cell')}, but the "
            f"{'header' if has_header else 'first row'} has {width}. "
            "Mend or delete the row, or pass --separator if the columns were split wrongly."
        )
    return width


def _check_split(file: str, first: list[str], length: int, wanted: set[str], header: bool | None) -> None:
    if length == 1 and not (wanted == {folded(first[0])} or (header is False and len(wanted) == 1)):
        raise ValueError(
            f"{file} seems to have one column only, which begins {quoted(first[0])}. "
            "Say what separates its cells, as in --separator space."
        )
    if halves := [cell for cell in first if _OTHER_SEPARATOR.search(cell)]:
        raise ValueError(
            f"{file}: it is unclear what separates the cells, since one reads {quoted(halves[0])}. "
            'Say so, as in --separator ";" or --separator tab.'
        )


def _check_header(file: str, first: list[str], cells: Cells, has_header: bool, is_named: bool) -> None:
    """DuckDB takes any first row of text for names, and any row of numbers for data."""
    top, below = cells[0], cells[1:]
    is_word = top.content > Content.NUMBER
    numbers, words = below.content == Content.NUMBER, below.content > Content.NUMBER
    over_numbers = numbers.sum(axis=0) > words.sum(axis=0)
    names_numbers = ((top.content > Content.NUMERAL) & over_numbers).any()
    # A name does not turn up again in its own column, as a category does.
    recurs = (is_word & ~over_numbers & (below.entry == top.entry).any(axis=0)).any()
    # Such as 0, 1, 2 from pandas, or years.
    values = top.point[top.content == Content.NUMBER]
    counts_up = len(values) > 2 and (np.diff(values) == 1).all()
    if has_header and not is_named and 2 * first[1:].count("") >= len(first) > 1:
        raise ValueError(
            f"{file}: the first row ({listed(first, 4)}) names few of the columns. If it is a title, delete "
            "it, or give the target as the header spells it. Otherwise pass --header or --no-header."
        )
    signs_of_names = sum([is_named, names_numbers, not recurs])
    may_be_names = names_numbers or counts_up or (is_word.any() and not recurs)
    if signs_of_names < 2 if has_header else may_be_names:
        raise ValueError(
            f"{file}: it is unclear whether the first row ({listed(first, 4)}) holds names or data. "
            "Pass --header or --no-header."
        )


def _refuse_total(file: str, body: Cells) -> None:
    filled = body.content > Content.EMPTY
    if not filled.any():
        return
    row = int(np.flatnonzero(filled.any(axis=1))[-1])
    column = int(filled[row].argmax())
    is_alone = np.count_nonzero(body.entry[:, column] == body.entry[row, column]) == 1
    if row > 1 and is_alone and _TOTAL.fullmatch(text := body.text(row, column)):
        raise ValueError(f"{file}: the last row, {quoted(text)}, seems to sum up the others. Delete it.")
