import psutil
import pytest

from roost_agent import machine

GIB = 2**30


def cgroups(root, membership, files):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/pods/one", {"pods/memory.max": "1000", "pods/one/memory.max": "max"}, 1000),
        ("4:cpu,memory:/docker/one", {"memory/memory.limit_in_bytes": "2000"}, 2000),
        ("0::/", {"memory.max": "max"}, psutil.virtual_memory().total),
    ],
)
def test_memory_is_the_tightest_limit(tmp_path, membership, files, expected):
    assert machine.memory(cgroups(tmp_path, membership, files)) == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/pods/one", {"pods/cpu.max": "50000 100000", "pods/one/cpu.max": "max 100000"}, 500),
        ("1:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "25000", "cpu/cpu.cfs_period_us": "100000"}, 250),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_cpus_are_the_tightest_quota(tmp_path, membership, files, expected):
    unlimited = machine.millicpus(tmp_path / "no-cgroups")
    assert machine.millicpus(cgroups(tmp_path, membership, files)) == (expected or unlimited)


@pytest.mark.parametrize(("total", "servers", "expected"), [(4 * GIB, 2, 3 * GIB), (GIB // 2, 1, GIB // 4)])
def test_models_get_what_the_servers_leave(monkeypatch, total, servers, expected):
    monkeypatch.setattr(machine, "memory", lambda: total)
    assert machine.room_for_models(servers) == expected
