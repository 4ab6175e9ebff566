"""Oversized input is refused quickly, and scrambled input meets only our own errors.

Set BAYESLSQ_FUZZ_SCALE to, say, 50 for a longer search.
"""

import copy
import json
import os
import random
import re
import time
import tomllib
import tracemalloc

import numpy as np
import pytest
from known import ROOT
from saved_fit_kinds import DATA, KINDS, LATER, absorbed, basis

import bayeslsq as bl
from bayeslsq.files.saved import checksum

SCALE = int(os.environ.get("BAYESLSQ_FUZZ_SCALE", 1))
FLAT = {"a": bl.Flat()}
MANY = np.arange(100_000)
LABELS = {"y": MANY, "g": MANY.astype(str).astype(object) + "g", "h": MANY % 300, "k": MANY % 301}


def from_text(folder, text):
    (folder / "model.toml").write_text(text, encoding="utf-8", errors="surrogatepass")
    return bl.Model.from_file(folder / "model.toml")


OVERSIZED = {
    "long equation": lambda _: bl.Model("y = a" + " + x" * 1_000_000, FLAT),
    "deep equation": lambda _: bl.Model("y = a*" + "(" * 40_000 + "x" + ")" * 40_000, FLAT),
    "tower of powers": lambda _: bl.Model("y = a*x" + "**x" * 30_000, FLAT),
    "run of signs": lambda _: bl.Model("y = " + "-" * 90_000 + "a", FLAT),
    "long formula": lambda _: bl.Model("y ~ x" + " + x" * 1_000_000),
    "deep formula": lambda _: bl.Model("y ~ " + "(" * 2_000 + "x" + ")" * 2_000),
    "deep call": lambda _: bl.Model("y ~ " + "log(" * 900 + "x" + ")" * 900),
    "all interactions": lambda _: bl.Model("y ~ " + "*".join(f"x{at}" for at in range(40))),
    "power of a sum": lambda _: bl.Model("y ~ (" + "+".join(f"x{at}" for at in range(60)) + ")**30"),
    "many levels": lambda _: bl.Model("y ~ g").fit(LABELS),
    "crossed levels": lambda _: bl.Model("y ~ C(h):C(k)").fit(LABELS),
    "huge spline": lambda _: bl.Model("y ~ bs(h, df=100000000)").fit(LABELS),
    "huge degree": lambda folder: from_text(folder, 'curve = "polynomial"\ndegree = 1000000000'),
    "many names": lambda folder: from_text(folder, f"names = {[f'c{at}' for at in range(20_000)]}"),
    "large file": lambda folder: from_text(folder, "# padding\n" * 200_000),
    "deep file": lambda folder: from_text(folder, "names = " + "[" * 100_000),
    "long dotted key": lambda folder: from_text(folder, "a" + ".a" * 20_000 + " = 1"),
}


@pytest.mark.parametrize("kind", OVERSIZED)
def test_input_past_a_limit_is_refused_quickly_in_little_memory(kind, tmp_path):
    bl.Model("y ~ x")  # Importing the formula parser is not what is timed.
    start = time.process_time()
    with pytest.raises(bl.BayesLsqError, match=r"limit|deep|at most|from \d+ to") as caught:
        OVERSIZED[kind](tmp_path)
    assert time.process_time() - start < 2
    assert len(str(caught.value)) < 1000
    tracemalloc.start()
    try:
        with pytest.raises(bl.BayesLsqError):
            OVERSIZED[kind](tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def survivors(attempt, cases):
    """Return how many cases work. Any error but one of ours fails the test, and names its case."""
    count = 0
    for case in cases:
        try:
            attempt(case)
            count += 1
        except bl.BayesLsqError as error:
            assert str(error)
        except Exception as error:
            raise AssertionError(f"{error!r} from {case!r}") from error
    return count


_PLAIN_WORDS = r"""
    a b x y site k t log exp sqrt sin abs pi C I center scale bs cr poly offset df= degree= levels= np
    0 1 2 -1 0.5 1e308 1e999 1e-320 007 1_0 True None lambda if not __import__ sigma Intercept
    + - * / ** ^ ( ) ( ) [ ] { } , : = ~ | . ` ' " % @ < == ; # \ $ ± µ ² `` () 'north'
"""
WORDS = [*_PLAIN_WORDS.split(), " ", "\n", "\0", "\ud800", "\U0001d465", "`a b`", "[1, 2]"]


def scrambled(rng, texts, words=WORDS):
    tokens = re.findall(r"\w+|\W", rng.choice(texts))
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.randrange(len(tokens) + 1)
        tokens[at : at + rng.choice([0, 1, 1, 3])] = rng.choices(words, k=rng.choice([0, 1, 1, 2]))
    return "".join(tokens)


def use(post):
    str(post)
    post.predict(LATER).summary()


def test_scrambled_equations_raise_only_our_errors():
    texts = [
        "y=a+b*x",
        "log(y)=a+b*log(x)-k**2",
        "y/k=(a-2*b)*sin(x)/3+`k`",
        "y=a*exp(b*x)",
        "sqrt(y)=-a*x^-2+b",
    ]
    rng, priors = random.Random(1), {"a": bl.Flat(), "b": bl.Normal(0, sd=2)}
    cases = [scrambled(rng, texts) for _ in range(1500 * SCALE)]
    assert survivors(lambda text: use(bl.Model(text, priors, noise_sd=1).fit(DATA)), cases) > 20


def test_scrambled_formulas_raise_only_our_errors():
    texts = [
        "y~x+site",
        "log(y)~0+C(site):center(x)+I(x**2)",
        "y~bs(x,df=4)+poly(s,2)+{k*2}",
        "y~(x+k+site)**2-1",
        "y~scale(log(x))*C(k,levels=[2,1])+offset(s)",
        "y~cr(x,df=3)+C(site,contr.sum)/np.sqrt(s)",
    ]
    rng = random.Random(2)
    cases = [scrambled(rng, texts) for _ in range(1000 * SCALE)]
    assert survivors(lambda text: use(bl.Model(text, noise_sd=1).fit(DATA)), cases) > 20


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
