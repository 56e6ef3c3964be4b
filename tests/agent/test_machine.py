import psutil
import pytest

from roost_agent import machine


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/pods/one", {"pods/memory.max": "1000", "pods/one/memory.max": "max"}, 1000),
        ("4:cpu,memory:/docker/one", {"memory/memory.limit_in_bytes": "2000"}, 2000),
        ("0::/", {"memory.max": "max"}, psutil.virtual_memory().total),
    ],
)
def test_memory_is_the_tightest_limit(tmp_path, membership, files, expected):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert machine.memory(tmp_path) == expected
