"""An oversized model file is refused before it costs much."""

import pytest
from fuzzing import from_text
from refusals import assert_refused_cheaply

OVERSIZED_FILES = {
    "huge degree": lambda folder: from_text(folder, 'curve = "polynomial"\ndegree = 1000000000'),
    "many names": lambda folder: from_text(folder, f"names = {[f'c{at}' for at in range(20_000)]}"),
    "large file": lambda folder: from_text(folder, "# padding\n" * 200_000),
    "deep file": lambda folder: from_text(folder, "names = " + "[" * 100_000),
    "long dotted key": lambda folder: from_text(folder, "a" + ".a" * 20_000 + " = 1"),
}


@pytest.mark.parametrize("kind", OVERSIZED_FILES)
def test_a_model_file_past_a_limit_is_refused_with_little_work_and_memory(kind, tmp_path):
    assert_refused_cheaply(lambda: OVERSIZED_FILES[kind](tmp_path))
