"""A fault in Numba's cache costs a compilation, and nothing else."""

import errno

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from bayeslsq.kernels.compiler import compiled


def doubled(number):
    return 2 * number


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def cache_hits_of_a_new_process():
    kernel = compiled.__wrapped__(doubled)
    assert kernel(21) == 42
    return sum(kernel.stats.cache_hits.values())


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("length", [0, 25])
def test_a_damaged_cache_is_mended(cache, pattern, length):
    assert cache_hits_of_a_new_process() == 0
    (file,) = cache.rglob(pattern)
    file.write_bytes(file.read_bytes()[:length])
    assert [cache_hits_of_a_new_process() for _ in range(2)] == [0, 1]


def test_a_full_disk_stops_no_kernel(monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert [cache_hits_of_a_new_process() for _ in range(2)] == [0, 0]
