import base64
import hashlib
import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from known import LINE, OHM, RESISTOR, ROOT, line
from matplotlib import pyplot

import bayeslsq as bl
from bayeslsq.report.page import reproduction


class Page(HTMLParser):
    """The text, tags and pictures of a report."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.addresses = "", set(), []
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)
        self.pictures = [base64.b64decode(address.partition(",")[2]).decode() for address in self.addresses]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + " "


@pytest.fixture
def report(tmp_path):
    def write(post, data, **options):
        bl.write_report(post, data, tmp_path / "report.html", **options)
        return Page(tmp_path / "report.html")

    return write


def test_a_report_holds_the_result_and_what_repeats_it_and_fetches_nothing(report):
    source, post = ROOT / "examples" / "data" / "ohm.csv", OHM.fit(RESISTOR)
    check = bl.crosscheck(OHM, RESISTOR, draws=post.sample(2000, rng=0))
    settings, figures = dict(matplotlib.rcParams.copy()), pyplot.get_fignums()
    page = report(post, RESISTOR, check=check, source=source, seed=4711)
    digest = hashlib.sha256(source.read_bytes()).hexdigest()
    for text in ("4.98 ± 0.43", "Verdict: agrees", "never rescaled", "4711", f"numpy {np.__version__}"):
        assert text in page.text
    assert f"ohm.csv, SHA-256 {digest}" in page.text
    assert str(source.parent) not in page.source
    assert len(page.pictures) == 6
    assert all(address.startswith("data:image/svg+xml") for address in page.addresses)
    assert not page.tags & {"script", "link", "iframe"}
    assert not re.search(r"url\(|@import|https?:", page.source)
    assert not any(re.search(r'href="(?!#|data:)', picture) for picture in page.pictures)
    assert (dict(matplotlib.rcParams.copy()), pyplot.get_fignums()) == (settings, figures)


def test_the_hash_of_the_rows_covers_their_covariance():
    posts = (line(noise_cov=0.04 * np.eye(5) + shared).fit(LINE) for shared in (0, 1))
    one, other = (reproduction(post, LINE, None, None, sampled=False, derives=False) for post in posts)
    assert one["Rows"] != other["Rows"]


def test_failed_checks_come_before_the_results(report):
    model = bl.Model("y = m", {"m": bl.Flat()}, noise_sd=0.01)
    check = bl.crosscheck(model, LINE, draws=model.fit(LINE).sample(2000, rng=0) + 1)
    opening = report(model.fit(LINE), LINE, check=check).source.partition("<main>")[0]
    assert "error bars are too small" in opening
    assert "disagrees" in opening


def test_odd_names_stay_text(report):
    data = {"<i>x</i>": LINE["x"], "$a_$ 温度": LINE["y"]}
    model = bl.Model('`$a_$ 温度` = `"><u>=1+1`*`<i>x</i>`', {'"><u>=1+1': bl.Flat()}, noise_sd=0.2)
    page = report(model.fit(data), data, title="<em>{Uh[mV]}")
    assert not page.tags & {"i", "u", "em"}
    for name in ("<i>x</i>", "$a_$ 温度", '"><u>=1+1', "<em>{Uh[mV]}"):
        assert name in page.text
    assert ">&lt;i&gt;x&lt;/i&gt;</text>" in page.pictures[0]
    assert ">$a_$ 温度</text>" in page.pictures[0]


@pytest.mark.parametrize(
    ("post", "data", "pictures", "text"),
    [
        (line().fit({"x": 1, "y": 2}), {"x": 1, "y": 2}, 0, "Not drawn"),
        (bl.Model("y ~ site").prior, None, 0, "has had none"),
        (bl.polynomial(0, noise_sd=3).fit(LINE), None, 1, "6.0 ± 1.3"),
        (bl.polynomial(0, noise_sd=3, dynamics=bl.Window(2)).fit(LINE), LINE, 3, "only the last 2 rows"),
    ],
)
def test_a_report_draws_what_it_can_and_says_why_not(report, post, data, pictures, text):
    page = report(post, data)
    assert len(page.pictures) == pictures
    assert text in page.text


def test_a_report_never_replaces_its_data_and_a_failure_leaves_the_old_page(tmp_path):
    path, post = tmp_path / "old.html", OHM.fit(RESISTOR)
    path.write_text("<!DOCTYPE html>kept")
    for other in (tmp_path / "data.csv", tmp_path / "data.html"):
        other.write_text("I,V")
        with pytest.raises(bl.FileError, match="is not a web page"):
            bl.write_report(post, RESISTOR, other)
        assert other.read_text() == "I,V"
    with pytest.raises(bl.FileError, match=r"must end in \.html"):
        bl.write_report(post, RESISTOR, tmp_path / "out.pdf")
    assert not (tmp_path / "out.pdf").exists()
    with pytest.raises(bl.FileError, match="Cannot read the source"):
        bl.write_report(post, RESISTOR, path, source=tmp_path / "absent.csv")
    with pytest.raises(bl.BayesLsqError, match="result of crosscheck"):
        bl.write_report(post, RESISTOR, path, check=True)
    with pytest.raises(bl.DataError, match="rows"):
        bl.write_report(post, {"I": 1, "V": 5}, path)
    assert path.read_text() == "<!DOCTYPE html>kept"
