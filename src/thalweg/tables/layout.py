"""Tell a table's title, header and data apart, and stop where that is doubtful.

DuckDB's own choice cannot be used. It takes a spreadsheet's title ("Sales,,") for the header, and so the
first row of a headerless file with text, "NA" or decimal commas in it. It skips all above a long last row.
"""

import re
from collections.abc import Sequence

import numpy as np

from thalweg.tables.cells import Cells, Content
from thalweg.tables.names import counted, distinct_names, folded, listed, quoted
from thalweg.tables.sheet import Sheet
from thalweg.tables.table import Array, Reading

# What is left when a row such as 1,5;2,5 is split at its decimal commas.
_OTHER_SEPARATOR = re.compile(r"^\d+[;|\t]|[;|\t] ?-?\d+$")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def lay_out(file: str, cells: Cells, head: list[list[str]], reading: Reading, wanted: Sequence[str]) -> Sheet:
    """`head` is the top of `cells` as text."""
    names = {folded(name) for name in wanted}
    lengths = (cells.content != Content.ABSENT).sum(axis=1)
    top = _count_title_rows(cells, head, lengths, names)
    if top == len(head):
        raise ValueError(f"{file} has no table in its first {counted(top, 'row')}. Check --separator.")
    titles = [next(filter(None, row)) for row in head[:top] if any(row)]
    first, cells, lengths = head[top], cells[top:], lengths[top:]
    # A line of spaces is as blank as an empty one, which DuckDB never shows.
    if lengths[0] > 1 and (is_blank := (lengths <= 1) & (cells.content[:, 0] <= Content.EMPTY)).any():
        cells, lengths = cells[~is_blank], lengths[~is_blank]
    if reading.separator is None:
        _check_split(file, first, lengths[0], names, reading.header)
    has_header = _is_header(file, first, cells, names) if reading.header is None else reading.header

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


def _count_title_rows(cells: Cells, head: list[list[str]], lengths: Array, wanted: set[str]) -> int:
    width = int(np.quantile(lengths, 0.75, method="higher"))
    top = 0
    for content, length in zip(cells.content[: len(head)], lengths, strict=False):
        filled = np.count_nonzero(content > Content.EMPTY)
        is_title = content[0] >= Content.NUMERAL and (filled == 1 < width or length <= width / 2)
        if filled and not is_title:
            break
        top += 1
    # Groups of columns, or details of an export, look like a header until a wanted name shows the real one.
    counts = [sum(map(bool, row)) for row in head]
    for place in range(top, counts.index(max(counts)) + 1):
        if wanted.intersection(map(folded, head[place])) and Content.NUMBER not in cells.content[place]:
            return place
    return top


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


def _is_header(file: str, first: list[str], cells: Cells, wanted: set[str]) -> bool:
    top, below = cells[0], cells[1:1000]
    is_word = top.content >= Content.NUMERAL
    # A name does not turn up again in its own column, as a category does.
    recurs = is_word & (below.entry == top.entry).any(axis=0)
    numbers = (below.content == Content.NUMBER).sum(axis=0)
    over_numbers = numbers > (below.content > Content.NUMBER).sum(axis=0)
    names_numbers = (is_word & over_numbers).any()
    is_wanted = np.array([folded(cell) in wanted for cell in first])
    if (is_wanted & is_word & (over_numbers | ~recurs)).any() or (names_numbers and not recurs.any()):
        return True
    if not names_numbers:
        values = top.point[top.content == Content.NUMBER]
        # Such as 0, 1, 2 from pandas, or years.
        counts_up = len(values) > 2 and (np.diff(values) == 1).all()
        if recurs.any() or (len(values) > 0 and not counts_up and not is_word.any()):
            return False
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
