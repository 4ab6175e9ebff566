"""Exact results in ArviZ's containers, and ArviZ's diagnostics of sampled ones."""


def __getattr__(name: str) -> object:
    if name != "to_arviz":
        raise AttributeError(name)
    from bayeslsq.bridges.arviz.export import to_arviz

    return to_arviz
