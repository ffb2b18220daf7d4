from numba.core import caching

from mia_audit._core._compiled import compiled


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch):
    def read_only(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert compiled()(lambda x: x + 1)(1) == 2
