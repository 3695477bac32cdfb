"""Writes workbooks as a spreadsheet would."""

import openpyxl


def workbook(path, merged=(), formats=None, cells=None, **sheets):
    """`merged`, `formats` and `cells` are of the last sheet."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for each in merged:
        sheet.merge_cells(each)
    for cell, value in (cells or {}).items():
        sheet[cell] = value
    for cell, number_format in (formats or {}).items():
        sheet[cell].number_format = number_format
    book.save(path)
    return path
