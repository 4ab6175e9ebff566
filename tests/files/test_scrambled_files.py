"""A scrambled model file or saved fit meets only our own errors."""

import copy
import json
import random
import re
import tomllib

import numpy as np
from fuzzing import SCALE, WORDS, from_text, scrambled, survivors
from known import ROOT
from saved_fit_kinds import KINDS, LATER, absorbed, basis

import bayeslsq as bl
from bayeslsq.files.saved import checksum

VALUES = [
    *(
        0,
        1,
        -1,
        3,
        0.5,
        -2.5,
        1e-320,
        1e99,
        1e308,
        2**63,
        10**400,
        True,
        "",
        "flat",
        "x",
        "*",
        "5min",
        "y ~ x",
    ),
    *([], {}, [1.0], [[1.0]], [[]], ["a", "a"], ["a", "b"], {"a": 1}, {"kind": "flat"}, {"mean": 0, "sd": 1}),
]


def mutated(rng, document, values):
    """Return a copy in which an entry is replaced, removed, renamed or repeated."""
    document = parent = copy.deepcopy(document)
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (parent[key] and isinstance(parent[key], dict | list) and rng.random() < 0.85):
            break
        parent = parent[key]
    action = rng.random()
    if action < 0.75:
        parent[key] = rng.choice(values)
    elif action < 0.85:
        del parent[key]
    elif isinstance(parent, dict):
        parent[rng.choice(["names", "time", "cov", "degree", "levels", "x", "*", ""])] = parent.pop(key)
    else:
        parent.append(parent[key])
    return document


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return json.dumps(value).replace("NaN", "nan").replace("Infinity", "inf")


def test_scrambled_model_files_raise_only_our_errors(tmp_path):
    paths, rng, cases = sorted((ROOT / "models").glob("*.toml")), random.Random(3), []
    texts = {path.stem: re.sub("#.*", "", path.read_text()) for path in paths}
    tables = {
        path.stem: bl.read(ROOT / "examples/data" / f"{path.stem}.csv", bl.Model.from_file(path))
        for path in paths
    }
    for stem in rng.choices(list(texts), k=300 * SCALE):
        changed = mutated(rng, tomllib.loads(texts[stem]), [*VALUES, np.nan, np.inf])
        cases.append(
            (stem, "\n".join(f"{json.dumps(key)} = {as_toml(value)}" for key, value in changed.items()))
        )
        cases.append((stem, scrambled(rng, [texts[stem]], [*WORDS, "1979-05-27", "[[", "nan"])))
    assert survivors(lambda case: from_text(tmp_path, case[1]).fit(tables[case[0]]).mean, cases) > 20


def test_scrambled_saved_fits_raise_only_our_errors(tmp_path):
    rng, path = random.Random(4), tmp_path / "fit.json"
    texts = {kind: (ROOT / "tests/data/saved" / f"{kind}.json").read_text("utf-8") for kind in KINDS}

    def cases():
        for kind in rng.choices(list(KINDS), k=700 * SCALE):
            if rng.random() < 0.1:
                yield kind, scrambled(rng, [texts[kind]])
                continue
            content = json.loads(texts[kind])
            del content["checksum"]
            content = mutated(rng, content, [*VALUES, None])
            yield (
                kind,
                json.dumps(content | {"checksum": checksum(content)}),
            )  # This gets past the first guard.

    def attempt(case):
        kind, text = case
        path.write_text(text, encoding="utf-8", errors="surrogatepass")
        post = absorbed(bl.load(path, basis=basis if kind == "basis" else None), LATER)
        bl.save(post, path)
        return post.mean

    assert survivors(attempt, cases()) > 20
