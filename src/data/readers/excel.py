"""Excel and OpenDocument workbooks, read by calamine."""

import csv
import io
import zipfile
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import python_calamine as calamine

from data.names import format_names
from data.parsing.raw_table import RawTable
from data.readers.base import ReadOptions
from data.readers.content import BYTES_PER_NUMBER, check_archive_size, check_size, read_bytes
from data.readers.delimited.reader import parse_delimited
from data.splits import DataError


def read_excel(path: Path, options: ReadOptions) -> RawTable:
    """Read one sheet as its CSV export, so that titles, headers and totals are treated alike."""
    file = io.BytesIO(read_bytes(path, options.file))
    try:
        if zipfile.is_zipfile(file):
            check_archive_size(path, zipfile.ZipFile(file), options.file)
        file.seek(0)
        workbook = calamine.load_workbook(file)
        name = _select_sheet(path, workbook, options)
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise DataError(f"{path}: cannot be read as a workbook ({error})") from error
    if options.split_name == "train" and sheet.width < 2:
        raise DataError(
            f"{path}: the sheet {name} has no table with a label and features; "
            f"set dataset.sheet_name to one of {format_names(workbook.sheet_names)}"
        )
    check_size(path, sheet.height * sheet.width * BYTES_PER_NUMBER, options.file)
    first_row, _ = sheet.start or (0, 0)
    text = io.StringIO()
    text.write("\n" * first_row)  # keeps line numbers equal to row numbers
    rows = sheet.to_python(preserve_errors=True)
    csv.writer(text).writerows(map(_format_cell, row) for row in rows)
    csv_options = replace(options, file=replace(options.file, delimiter=","), decimal_separators={})
    table = parse_delimited(path, text.getvalue().encode(), csv_options)
    notes = table.notes
    if options.file.sheet_name is None and len(workbook.sheet_names) > 1:
        notes = (f"{path.name}: read the sheet {name} (dataset.sheet_name).", *notes)
    return replace(table, notes=notes)


def _select_sheet(path: Path, workbook: calamine.CalamineWorkbook, options: ReadOptions) -> str:
    """Resolve `sheet_name` as a name or else a position. The default is the first visible one."""
    names = workbook.sheet_names
    key = options.file.sheet_name
    if key is None or (len(names) == 1 and options.split_name != "train"):
        for sheet in workbook.sheets_metadata:
            is_visible = sheet.visible == calamine.SheetVisibleEnum.Visible
            if is_visible and sheet.typ == calamine.SheetTypeEnum.WorkSheet:
                return sheet.name
        raise DataError(f"{path}: has no visible worksheet; set dataset.sheet_name")
    if str(key) in names:
        return str(key)
    if type(key) is int and 0 <= key < len(names):
        return names[key]
    cause = f"dataset.sheet_name={key} is not a sheet; the sheets are {format_names(names)}"
    raise DataError(f"{path}: {cause}")


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")  # a workbook stores every number as a float
    if isinstance(cell, timedelta):
        return repr(cell.total_seconds())
    if isinstance(cell, calamine.CellError):
        return cell.value
    return str(cell)
