"""Container limits, read from mock /proc and /sys directories."""

import math
import subprocess
import sys

import pytest

from lssvm_fast.parallel import blas_limits, memory
from lssvm_fast.parallel.cgroups import read_cpu_quota, read_memory_headroom
from lssvm_fast.parallel.threads import get_thread_count, limit_threads


@pytest.fixture
def create_root(tmp_path):
    def write_files(memberships, files):
        contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (contents | {"proc/self/cgroup": memberships}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return write_files


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"pod/memory.max": "max", "pod/memory.high": "max"}, math.inf),
        ({"pod/memory.max": 1000, "pod/job/memory.max": 5000}, 1000 - 400 + 170),
        ({"pod/memory.max": 1000, "pod/memory.high": 600}, 600 - 400 + 170),
        ({"pod/memory.max": 1000, "pod/job/memory.high": 350}, 350 - 300),
        ({"pod/job/memory.high": 200}, 0),
        ({"other/memory.max": 1}, math.inf),
    ],
)
def test_version_2_memory_limits_apply_at_every_level(limits, expected, create_root):
    statistics = "anon 200\nshmem 30\ninactive_file 100\nactive_file 50\nslab_reclaimable 20"
    usage = {"pod/memory.current": 400, "pod/memory.stat": statistics}
    root = create_root("0::/pod/job", usage | {"pod/job/memory.current": 300} | limits)
    assert read_memory_headroom(root) == expected


def test_version_1_limits_of_a_container_that_sees_only_its_own_group(create_root):
    files = {
        "memory/memory.limit_in_bytes": 1000,
        "memory/memory.usage_in_bytes": 400,
        "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100\ntotal_active_file 50",
        "cpu/cpu.cfs_quota_us": 250_000,
        "cpu/cpu.cfs_period_us": 100_000,
    }
    root = create_root("5:memory:/docker/1\n4:cpu,cpuacct:/docker/1\n3:cpuset:/", files)
    assert (read_memory_headroom(root), read_cpu_quota(root)) == (750, 3)


@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [("max", "max", math.inf), (200_000, 400_000, 2), ("max", 10_000, 1)],
)
def test_version_2_cpu_quotas_apply_at_every_level(outer, inner, expected, create_root):
    files = {"pod/cpu.max": f"{outer} 100000", "pod/job/cpu.max": f"{inner} 100000"}
    assert read_cpu_quota(create_root("0::/pod/job", files)) == expected


def test_a_system_without_control_groups_has_no_limits(tmp_path):
    assert (read_memory_headroom(tmp_path), read_cpu_quota(tmp_path)) == (math.inf, math.inf)


def test_the_cpu_quota_limits_the_default_thread_count_only(monkeypatch, request):
    monkeypatch.setattr(blas_limits, "read_cpu_quota", lambda: 1)
    blas_limits.find_blas_libraries.cache_clear()
    request.addfinalizer(blas_limits.find_blas_libraries.cache_clear)
    with limit_threads():
        assert get_thread_count() == 1
    with limit_threads(2):
        assert get_thread_count() == 2


def test_the_headroom_limits_the_default_budget(monkeypatch):
    monkeypatch.setattr(memory, "read_memory_headroom", lambda: 1e8)
    assert memory.MemoryBudget().limit == memory.SAFE_FRACTION * 1e8


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced on Linux only")
def test_an_address_space_limit_counts():
    script = """
import psutil
from lssvm_fast.parallel.memory import measure_available_bytes
process = psutil.Process()
process.rlimit(psutil.RLIMIT_AS, [process.memory_info().vms + 10**8] * 2)
print(measure_available_bytes())
"""
    assert 5e7 < float(subprocess.check_output([sys.executable, "-c", script])) <= 1e8
