import os

import pytest

from hevcl.api.options import thread_count
from hevcl.native import control_groups


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 16),
        ({"self": "0::/\n", "cpu.max": "max 100000\n"}, 16),
        ({"self": "0::/\n", "cpu.max": "250000 100000\n"}, 3),
        ({"self": "0::/\n", "cpu.max": "9900000 100000\n"}, 16),
        ({"self": "0::/a/b\n", "a/b/cpu.max": "800000 100000\n", "a/cpu.max": "5000 100000\n"}, 1),
        ({"self": "3:cpu,cpuacct:/a\n", "cpu/cpu.cfs_quota_us": "200\n", "cpu/cpu.cfs_period_us": "50\n"}, 4),
        ({"self": "3:cpu:/\n", "cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "50\n"}, 16),
        ({"self": "3:cpuset:/\n", "cpu/cpu.cfs_quota_us": "50\n", "cpu/cpu.cfs_period_us": "50\n"}, 16),
    ],
)
def test_the_default_thread_count_keeps_within_a_quota(tmp_path, monkeypatch, request, files, cores):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(control_groups, "ROOT", tmp_path)
    monkeypatch.setattr(control_groups, "MEMBERSHIPS", tmp_path / "self")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    control_groups.cpu_quota.cache_clear()
    request.addfinalizer(control_groups.cpu_quota.cache_clear)
    assert thread_count(None) == cores
