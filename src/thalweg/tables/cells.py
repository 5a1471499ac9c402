"""What each cell holds. DuckDB does the work, so no Python code runs once for each cell."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from thalweg.tables.table import Array, number_label

HEAD = 40
"""The header is looked for in this many rows."""


class Content(IntEnum):
    ABSENT = 0
    """The row ends before this cell."""
    EMPTY = 1
    MISSING = 2
    NOTHING = 3
    """Such as "none" or "-": missing among numbers, but a category among words."""
    NUMBER = 4
    NUMERAL = 5
    """Nearly a number, such as "<5", "12kg" or "(3.2)"."""
    DATE = 6
    WORD = 7


MISSING_MARKS = (
    *("?", "NA", "N/A", "n/a", "n.a.", "n.a", "NaN", "-nan", "NaT", "NULL", "null", "<NA>", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NULL!", "#NAME?"),
)
NOTHING_MARKS = ("None", "none", "nil", "missing", "unknown", "-")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_PATTERNS = {
    Content.MISSING: "|".join(map(re.escape, MISSING_MARKS)),
    Content.NOTHING: "|".join([*NOTHING_MARKS, "[-–—.]+"]),
    Content.DATE: r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|(19|20)\d\d-(0\d|1[0-2])"
    rf"|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ t]\d\d?:\d\d.*)?"
    r"|\d\d?:\d\d(:\d\d\S*)?( ?[ap]m)?",
    Content.NUMERAL: r"[-+]?(inf|infinity|∞)|([a-z]{3} )?[^\pL\pN]{0,3}\pN[\pN.,'’ ]*\PN{0,8}",
}
_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_WITH_UNIT = (
    r"^([-+]?) ?(\p{Sc}?) ?([-+]?[\d.,](?:[\d.,'’ ]*\d)?(?:[eE][-+]?\d+)?)( ?[%\p{Sc}]| ?°.?| \pL\S{0,7})?$"
)

_MACROS = rf"""
create macro clean(cell) as
    trim(regexp_replace(nfc_normalize(cell), '[\s\pZ\x00\x{{200B}}\x{{FEFF}}]+', ' ', 'g'));
create macro with_point(digits) as case
    when regexp_full_match(digits, '{_PLAIN}') then try_cast(digits as double)
    when regexp_full_match(digits, '[-+]?[1-9]\d{{0,2}}((,\d\d)*(,\d{{3}})+|([ ''’]\d{{3}})+)(\.\d*)?')
        then try_cast(regexp_replace(digits, '[, ''’]', '', 'g') as double) end;
create macro with_comma(digits) as with_point(translate(digits, '.,', ',.'));
"""

_PLAIN_CELLS = rf"""
create table cells as select
    case when regexp_full_match(cell, ' *{_PLAIN} *') then try_cast(cell as double) end as number,
    case when number is null then cell end as other,
    case when number is null then null when not contains(cell, '.') then number
        when regexp_full_match(cell, ' *[-+]?[1-9]\d{{0,2}}\.\d{{3}} *')
        then round(1000 * number) end as comma
from (select unnest(cells) as cell from rows)
"""

_OTHER_CELLS = f"""
create table others as
with parts as (
    select other, clean(other) as text,
        regexp_extract(replace(text, '−', '-'), $unit, ['sign', 'currency', 'digits', 'unit']) as part
    from (select distinct other from cells where other is not null)
), numbers as (
    select other, text, trim(part.currency || part.unit) as unit, part.sign || part.digits as digits
    from parts
)
select other, text, unit, with_point(digits) as point, with_comma(digits) as comma,
    case when text = '' then {Content.EMPTY:d}
        when coalesce(point, comma) is not null then {Content.NUMBER:d}
        {" ".join(f"when regexp_full_match(text, ${each.name}, 'i') then {each:d}" for each in _PATTERNS)}
        else {Content.WORD:d} end::tinyint as content
from numbers
"""


@dataclass(frozen=True, eq=False)
class Cells:
    """The first four arrays are [row, column]."""

    content: Array
    point: Array
    """The number if the decimal mark is a point, or else NaN."""
    comma: Array
    """The number if the decimal mark is a comma, or else NaN."""
    entry: Array
    """The place in `texts` and `units`. Plain numbers have the place 0, which is empty."""
    texts: Array
    units: Array

    def __getitem__(self, key: Any) -> "Cells":
        return replace(
            self,
            content=self.content[key],
            point=self.point[key],
            comma=self.comma[key],
            entry=self.entry[key],
        )

    def text(self, *place: Any) -> str:
        return str(self.texts[self.entry[place]] or number_label(self.point[place]))


def first_rows(database: DuckDBPyConnection) -> list[list[str]]:
    """The top of the table `rows` as text. Tabs stay, as a sign of a wrong split. Call `classify` first."""
    text = "trim(array_to_string([clean(part) for part in split(cell, chr(9))], chr(9)), chr(9))"
    query = f"select [coalesce({text}, '') for cell in cells] from (from rows limit {HEAD})"
    return [row for (row,) in database.execute(query).fetchall()]


def classify(database: DuckDBPyConnection, width: int) -> Cells:
    """Read the table `rows`, which has a list of `width` texts in its column `cells`."""
    database.execute(_MACROS + _PLAIN_CELLS)
    database.execute(
        _OTHER_CELLS, {"unit": _WITH_UNIT, **{each.name: text for each, text in _PATTERNS.items()}}
    )

    def fetch(query: str) -> list[Array]:
        columns = database.execute(query).fetchnumpy().values()
        return [np.ma.filled(each, np.nan) if np.ma.is_masked(each) else np.array(each) for each in columns]

    point, comma = fetch("select number, comma from cells")
    content = np.where(np.isnan(point), np.int8(Content.ABSENT), np.int8(Content.NUMBER))
    entry = np.zeros(len(point), np.int32)
    places, found = fetch(
        "select cells.rowid as place, others.rowid as found from cells join others using (other)"
    )
    texts, units, points, commas, contents = fetch("select text, unit, point, comma, content from others")
    entry[places], content[places] = found + 1, contents[found]
    point[places], comma[places] = points[found], commas[found]
    empty = np.array([""], object)
    return Cells(
        content.reshape(-1, width),
        point.reshape(-1, width),
        comma.reshape(-1, width),
        entry.reshape(-1, width),
        np.append(empty, texts),
        np.append(empty, units),
    )
