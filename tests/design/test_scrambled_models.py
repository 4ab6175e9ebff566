"""A scrambled equation or formula meets only our own errors."""

import random

from fuzzing import SCALE, scrambled, survivors
from saved_fit_kinds import DATA, LATER

import bayeslsq as bl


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
