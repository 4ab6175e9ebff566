"""The parts of `bayeslsq.read`.

Each format (`delimited`, `workbook`, `parquet`) finds its columns through `search` and `headings`, and
gives blocks of raw cells. Then `columns` turns the cells into numbers, dates or labels.
"""
