"""An error gives Python's arguments in Python, and options on the command line."""

import pickle
import re
from pathlib import Path

import pytest
from commands import enter_folder, refusal, run, run_json

import bayeslsq as bl
from bayeslsq.errors import Line, option

FILES = {
    "sites.csv": "x,y,g,w\n1,2.1,a,1\n2,3.9,b,2\n3,6.2,a,1\n4,7.8,b,3\n5,10.1,a,1\n6,11.7,b,1\n",
    "new_site.csv": "x,y,g,w\n7,14,c,1\n",
    "gap.csv": "x,y,g,w\n1,,a,1\n",
    "comma.csv": "x;y\n1,234;2\n2,345;3\n",
    "bare.csv": "1,2\n2,3\n3,5\n",
    "marked.csv": "x,y\n1,2\n2,-999\n3,5\n4,6\n5,OVLD\n",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    enter_folder(tmp_path, monkeypatch)
    for name, text in FILES.items():
        Path(name).write_text(text)
    run("fit 'y ~ x + g' sites.csv --weights w --save fit.json")


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("update fit.json new_site.csv", "--levels g=.* belongs on `bayeslsq fit`"),
        ("update fit.json gap.csv", "--missing drop.* belongs on `bayeslsq fit`"),
        ("predict fit.json --at x=1", "'g'.*--at"),
        ("predict fit.json --at x=1 --at g=a --x-sd q=1", "--x-sd"),
        ("invert fit.json 3", "--at NAME=VALUE"),
        ("invert fit.json 3 --at g=a", "--weight"),
        ("fit 'y ~ x' comma.csv", "--decimal ,"),
        ("fit 'y ~ x' bare.csv", "--header x,y"),
        ("fit 'y ~ x' marked.csv --na OVLD", "--na=-999.*--real=-999"),
        ("fit 'y ~ z' sites.csv", "--column z=HEADING"),
        ("fit 'y ~ x' sites.csv --noise-sd -1", "--noise-sd must be positive"),
        ("fit 'y ~ x' sites.csv --noise-sd 1 --response-sd 1", "--noise-sd and --response-sd"),
        ("fit 'y ~ x' sites.csv --prior sigma=flat", "--prior names.*--noise-sd"),
        ("fit 'y ~ x' sites.csv --prior 'x=Weibull(1, 2)'", "There are Normal"),
        ("fit 'y ~ x' sites.csv --levels q=a,b", "--levels names"),
        ("fit 'y ~ x' sites.csv --column q=x", "--column names"),
    ],
)
def test_the_remedy_is_an_option(command, remedy):
    message = refusal(command)
    assert re.search(remedy, message)
    assert not re.search(r"\w=['\"{[]|=True|`[a-z_]+`", message)


def test_the_options_for_missing_values_can_be_followed():
    command = "fit 'y ~ x' marked.csv --missing drop --na OVLD"
    assert [run_json(f"{command} {more}")["n"] for more in ("--na=-999", "--real=-999")] == [3, 4]


def test_a_comparison_can_be_derived():
    assert list(run_json("show fit.json --derive x>=0 --derive up=x>=2")["derived"]) == ["x>=0", "up"]


def test_both_wordings_and_the_line_outlive_wrapping_and_pickling():
    inner = bl.DataError("Line ", Line(7), ": use ", option("date_order", "dmy"), ".")
    error = pickle.loads(pickle.dumps(bl.DataError("a.csv: ", inner)))
    assert str(error) == "a.csv: Line 7: use date_order='dmy'."
    assert (error.command_line, error.line) == ("a.csv: Line 7: use --date-order dmy.", 7)
