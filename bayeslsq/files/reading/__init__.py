"""The parts of `bayeslsq.read`, in the order that a file goes through them.

1. `request` lists the columns that a model wants.
2. `stream` opens the source, and decodes its text.
3. `delimited` (with `dialects`) or `workbook` cuts it into rows. `header` finds the headings among them,
   and `table_layout` picks out the rows of data. `typed` files need neither search.
4. `blocks` gives the raw cells to `columns`, which makes `numerals`, `dates` or `categories` of them.
5. `markers` refuses a far -999 that may stand for no value, and `footers` last rows that sum up the others.
"""
