"""PyMC in both directions.

`to_pymc` is in `twin`, which builds on `problem` and `coordinates`. `from_pymc` is in `importer`: it checks
the `families`, copies the `graph`, proves the `forms` of the mean and the sd, and returns a `posterior`.
Only the modules that import `library` load PyMC.
"""
