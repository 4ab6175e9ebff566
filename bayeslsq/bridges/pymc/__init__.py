"""PyMC in both directions.

`to_pymc` is in `twin`, which builds on `problem` and `coordinates`. `from_pymc` is in `importer`: it checks
the `families`, copies the `graph`, proves the `forms` of the mean and the sd, and keeps its `source`.
Only the modules that import `runtime` load PyMC.
"""
