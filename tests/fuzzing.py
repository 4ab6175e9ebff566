"""Scramble valid input. Set BAYESLSQ_FUZZ_SCALE to, say, 50 for a longer search."""

import os
import re

import bayeslsq as bl

SCALE = int(os.environ.get("BAYESLSQ_FUZZ_SCALE", 1))


def from_text(folder, text):
    (folder / "model.toml").write_text(text, encoding="utf-8", errors="surrogatepass")
    return bl.Model.from_file(folder / "model.toml")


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
