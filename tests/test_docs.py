"""Every example and every block of Python in the docs runs, and every link leads somewhere."""

import re
import runpy
import shutil

import matplotlib
import pytest
from known import ROOT

import bayeslsq as bl

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    from matplotlib import pyplot

    matplotlib.use("agg")
    for folder in ("models", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    pyplot.close("all")


@pytest.mark.parametrize("example", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_example_runs(example, scratch, capsys):
    runpy.run_path(str(scratch / "examples" / example), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs_and_its_links_hold(page, scratch, capsys):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for target in re.findall(r"\]\(((?:[\w.-]+/)*[\w.-]+\.\w+)(?:#[\w-]+)?\)", text):
        assert (page.parent / target).exists(), target
    for block in BLOCK.finditer(text):
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if shown := re.match(r"\s*```output\n(.*?)```", text[block.end() :], re.DOTALL):
            assert printed == shown[1]


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    members = [name for kind in (bl.Model, bl.Posterior, bl.History) for name in dir(kind) if name[0] != "_"]
    for name in (*bl.__all__, *bl.plot.__all__, *members):
        assert re.search(rf"[`.]{name}\b", text), name
    assert all(getattr(bl, name).__doc__ for name in bl.__all__)
