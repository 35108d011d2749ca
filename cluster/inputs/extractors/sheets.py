"""Spreadsheets: the cells of each sheet, as text."""

from __future__ import annotations

import datetime
import io
import re
from collections.abc import Iterator
from decimal import Decimal
from zipfile import ZipFile

import python_calamine as calamine

from cluster.errors import Unreadable
from cluster.inputs.extractors import packages

CELLS_AT_ONCE = 100_000
LEAST_ROWS = 100  # so that the first item of a sheet holds its header

_UNTYPED = re.compile(rb"<table:table-cell(?![^>]*office:value-type)(?=[^>]*+(?<!/)>\s*<(?:text:|office:annotation))")
_DURATION = re.compile(r"PT(\d+)H(\d\d)M(\d\d)S")  # calamine leaves OpenDocument's of a day or more as they are


def extract(data: bytes) -> Iterator[tuple[int, list[list[bytes]]]]:
    """A sheet's number with some of its rows, each from column A on. A run of blank rows is one row with no cells."""
    if data.startswith(packages.ZIP):
        with packages.opened(data) as package:
            data = _with_types(package) or data
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        for number, about in enumerate(workbook.sheets_metadata):
            if about.typ == calamine.SheetTypeEnum.WorkSheet:
                for rows in _rows(workbook.get_sheet_by_index(number, load_merged_cells=False)):
                    yield number, rows
    except calamine.PasswordError:
        raise Unreadable(packages.LOCKED) from None
    except calamine.CalamineError as error:
        if "limit exceeded" in str(error).lower():
            raise Unreadable("a sheet spans too many cells; delete those that lie far from its table") from None
        locked = "EncryptedPackage".encode("utf-16-le") in data
        raise Unreadable(packages.LOCKED if locked else packages.DAMAGED) from None


def _with_types(package: ZipFile) -> bytes | None:
    """If an OpenDocument file has cells with no type, which calamine drops, a copy in which they are strings."""
    if "content.xml" not in package.namelist():
        return None
    content, changes = _UNTYPED.subn(rb'\g<0> office:value-type="string"', package.read("content.xml"))
    if not changes:
        return None
    with ZipFile(copy := io.BytesIO(), "w") as target:
        for name in package.namelist():
            target.writestr(name, content if name == "content.xml" else package.read(name))
    return copy.getvalue()


def _rows(sheet: calamine.CalamineSheet) -> Iterator[list[list[bytes]]]:
    if sheet.end is None:
        return
    rows: list[list[bytes]] = []
    width, blank = sheet.end[1] + 1, True
    for row in sheet.iter_rows():
        after_blank, blank = blank, all(isinstance(cell, str) and not cell.strip() for cell in row)
        if not blank:
            rows.append([b""] * (width - len(row)) + [spelled(cell).encode() for cell in row])
        elif not after_blank:
            rows.append([])
        if len(rows) >= max(LEAST_ROWS, CELLS_AT_ONCE // width):
            yield rows
            rows = []
    if rows:
        yield rows


def spelled(cell: object) -> str:
    """A cell's value without its display format: 3, 0.3, TRUE, 2021-03-04, 2021-03-04 05:06:07, 26:00:00."""
    if isinstance(cell, str):
        duration = cell.startswith("PT") and _DURATION.fullmatch(cell)
        return "{}:{}:{}".format(*duration.groups()) if duration else cell
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) <= 2**53:
            return str(int(cell))
        return format(Decimal(f"{cell:.15g}"), "f")  # spreadsheets show 15 digits, which hides binary rounding
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell)
