"""A reading far from its forecast is named, and --strict then saves nothing."""

from pathlib import Path

import pytest
from commands import run
from resistor_stream import LINES, assert_holds, text
from resistor_stream import folder as folder

import bayeslsq as bl


@pytest.mark.parametrize(
    "model", ["ohm.toml", "'Voltage ~ Current'", "ohm.toml --dynamics 'Forgetting(0.95)'"]
)
@pytest.mark.parametrize("command", ["update s.json", "track s.json --save s.json"])
@pytest.mark.parametrize("piped", [False, True])
def test_a_reading_far_from_its_forecast_is_named_and_strict_keeps_the_old_fit(model, command, piped):
    run(f"fit {model} --save s.json", stdin=text(LINES[:40]))
    before, batch = Path("s.json").read_bytes(), text(LINES[40:43], ["0.7,0\n"], LINES[43:50])
    Path("new.csv").write_text(batch)
    command += "" if piped else " new.csv"
    assert "nothing was saved" in run(f"{command} --strict", status=1, stdin=batch).stderr
    assert Path("s.json").read_bytes() == before
    result = run(command, stdin=batch)
    assert ": line 5 (" in result.stderr and result.stderr.count("line ") == 1
    assert "error bars" not in result.stdout and bl.load("s.json").n == 51


def test_strict_passes_good_data_and_saves_nothing_after_a_failed_check():
    run("fit ohm.toml --strict --save s.json", stdin=text(LINES[:40]))
    run("update s.json --strict", stdin=text(LINES[40:60]))
    run("track s.json --strict --save s.json", stdin=text(LINES[60:]))
    assert_holds(LINES)
    for command in ("fit", "track"):
        result = run(
            f"{command} ohm.toml --noise-sd 0.08 --strict --save t.json", status=1, stdin=text(LINES)
        )
        assert "nothing was saved" in result.stderr and not Path("t.json").exists()
