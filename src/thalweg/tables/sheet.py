"""Give each column of cells its type. A column of numbers becomes categories only when asked to."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thalweg.tables.cells import Cells, Content
from thalweg.tables.names import counted, listed, quoted
from thalweg.tables.table import Array, Kind, Source, Table, Text, as_text, merged

_LARGEST = 1e150
_FEW_CODES = 10
_TRUTHS = frozenset({"true", "false", "yes", "no"})


@dataclass(eq=False, kw_only=True)
class Sheet(Source):
    """Delimited text or Parquet."""

    cells: Cells
    decimal: str | None = None

    def __post_init__(self) -> None:
        is_filled = (self.cells.content > Content.EMPTY).any(axis=1)
        self._row_numbers = np.flatnonzero(is_filled) + 1
        if not is_filled.any():
            raise ValueError(f"{self.file} has no rows of data.")
        if not is_filled.all():
            self.cells = self.cells[is_filled]

    def table(self, kinds: Mapping[str, Kind | None]) -> Table:
        places = {name: place for place, name in enumerate(self.names)}
        numbers, texts, units = {}, {}, {}
        for name, kind in kinds.items():
            column = self.cells[:, places[name]]
            if kind == "category":
                texts[name] = _categories(column)
            elif kind is None and not _holds_numbers(column):
                dates, others = (
                    np.count_nonzero(column.content == each) for each in (Content.DATE, Content.WORD)
                )
                texts[name] = _categories(column)._replace(is_dates=bool(dates > others))
            else:
                advice = "" if kind else f" Or pass --categorical {quoted(name)}, or --ignore {quoted(name)}."
                self._refuse_words(name, column, advice)
                if unit := self._unit(name, column, advice):
                    units[name] = unit
                numbers[name] = self._numbers(name, column, advice)
        matrix = np.column_stack([np.empty((len(self._row_numbers), 0)), *numbers.values()])
        return Table(list(numbers), matrix, texts, self._row_numbers, units)

    def _example(self, column: Cells, chosen: Array) -> str:
        row = int(chosen.argmax())
        return f"{quoted(column.text(row))} in row {self._row_numbers[row]}"

    def _refuse_words(self, name: str, column: Cells, advice: str) -> None:
        if count := int(np.count_nonzero(words := column.content > Content.NUMBER)):
            more = f" (and {counted(count - 1, 'more such cell')})" if count > 1 else ""
            raise ValueError(
                f"{self.file}: column {quoted(name)} is taken for numbers, but has "
                f"{self._example(column, words)}"
                f"{more}. Write a plain number there, or leave the cell empty.{advice}"
            )

    def _unit(self, name: str, column: Cells, advice: str) -> str:
        entries = column.entry[(column.content == Content.NUMBER) & (column.entry > 0)]
        written = set(column.units[entries]) - {""}
        # "day" and "days" are one unit, but "m" and "ms" are two.
        units = {unit.removesuffix("s") if len(unit) > 3 else unit for unit in written}
        if not units:
            return ""
        # Beside "5%", the number 0.05 could mean the same or a hundredth of it.
        bare = (column.content == Content.NUMBER) & (column.point != 0)
        if "%" in units and (bare := bare & (column.units[column.entry] == "")).any():
            raise ValueError(
                f"{self.file}: column {quoted(name)} has percentages, but also "
                f"{self._example(column, bare)}. "
                "Write them all alike."
            )
        if len(units) > 1:
            raise ValueError(
                f"{self.file}: column {quoted(name)} mixes the units "
                f"{listed(sorted(units))}. Use one.{advice}"
            )
        return str(units.pop())

    def _numbers(self, name: str, column: Cells, advice: str) -> Array:
        by_point, by_comma = _marks(column)
        if self.decimal is None and by_point.any() and by_comma.any():
            raise ValueError(
                f"{self.file}: column {quoted(name)} mixes decimal marks: "
                f"{self._example(column, by_point)} and "
                f"{self._example(column, by_comma)}. Use one.{advice}"
            )
        mark = self.decimal or ("." if by_point.any() else "," if by_comma.any() else self._usual_mark)
        if mark is None and (doubtful := _doubtful(column)).any():
            raise ValueError(
                f"{self.file}: in column {quoted(name)}, "
                f"{self._example(column, doubtful)} may have thousands or "
                'decimals. Name the decimal mark: --decimal "." or --decimal ",".'
            )
        values = column.comma if mark == "," else column.point
        if (unread := (column.content == Content.NUMBER) & ~(np.abs(values) < _LARGEST)).any():
            why = "is too large" if abs(values[unread][0]) > 0 else f'is no number if "{mark}" marks decimals'
            raise ValueError(f"{self.file}: in column {quoted(name)}, {self._example(column, unread)} {why}.")
        return values

    @cached_property
    def _usual_mark(self) -> str | None:
        """The decimal mark of the columns that leave no doubt, if they agree."""
        is_numeric = self.cells.content.max(axis=0) <= Content.NUMBER
        points, commas = (bool((each & is_numeric).any()) for each in _marks(self.cells))
        return None if points == commas else "." if points else ","


def _marks(cells: Cells) -> tuple[Array, Array]:
    """The cells that are numbers only with a decimal point, and only with a decimal comma."""
    no_point, no_comma = np.isnan(cells.point), np.isnan(cells.comma)
    return no_comma & ~no_point, no_point & ~no_comma


def _doubtful(column: Cells) -> Array:
    """A cell like 1,234 always is. One like 1.234 is only among whole numbers such as 950."""
    point, comma = np.abs(column.point), np.abs(column.comma)
    return np.asarray((point > comma) | ((point < comma) & ((point == comma) & (point >= 10)).any()))


def _holds_numbers(column: Cells) -> bool:
    """Whether the column is meant as numbers, even if some of its cells are none."""
    counts = np.bincount(column.content, minlength=len(Content))
    numbers, numerals, words = counts[Content.NUMBER], counts[Content.NUMERAL], counts[Content.DATE :].sum()
    if numerals + words == 0:
        return bool(numbers or not counts[Content.NOTHING])
    if numbers + numerals == 0:
        return False
    is_numeric = np.isin(column.content, [Content.NUMBER, Content.NUMERAL])
    spellings = len(_categories(column[is_numeric]).levels)
    if numbers == 0 and spellings <= _FEW_CODES:
        return False  # Such as "1st" and "2nd".
    distinct_words = len(np.unique(column.entry[column.content >= Content.DATE]))
    return bool(numbers + numerals >= words or spellings >= max(2, distinct_words))


def _categories(column: Cells) -> Text:
    is_plain = column.entry == 0
    plain = as_text(column.point[is_plain])
    entries = np.where(column.content == Content.MISSING, 0, column.entry)[~is_plain]
    distinct, places = np.unique(entries, return_inverse=True)
    labels = column.texts[distinct].tolist()
    if len(labels) <= _FEW_CODES:
        labels = [label.lower() if label.lower() in _TRUTHS else label for label in labels]
    codes = np.empty(len(is_plain), np.intp)
    codes[is_plain], codes[~is_plain] = plain.codes, places + len(plain.levels)
    return merged(codes, [*plain.levels, *labels])
