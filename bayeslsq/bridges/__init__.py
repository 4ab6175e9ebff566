"""The only importers of PyMC, ArviZ, Dask and other optional packages."""
