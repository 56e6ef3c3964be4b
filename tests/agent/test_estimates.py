import bz2
import functools
import gzip
import io
import lzma
import zipfile
import zlib

import pytest

from roost_agent.artifacts import estimates

MIB = 2**20


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("weights", content)
    return packed.getvalue()


old_lzma = functools.partial(lzma.compress, format=lzma.FORMAT_ALONE, preset=0)


@pytest.mark.parametrize("pack", [bytes, zlib.compress, gzip.compress, bz2.compress, lzma.compress, old_lzma, zipped])
def test_a_model_is_taken_to_need_twice_its_unpacked_size(tmp_path, pack):
    (tmp_path / "model.joblib").write_bytes(pack(bytes(3 * MIB)))
    assert estimates.memory_for(tmp_path, capacity=100 * MIB) == pytest.approx(6 * MIB, rel=0.02)


@pytest.mark.parametrize(("capacity", "expected"), [(3 * MIB, 3 * MIB), (MIB, 2 * MIB)])
def test_only_the_artifact_itself_can_exceed_the_replica(tmp_path, capacity, expected):
    (tmp_path / "model.bin").write_bytes(bytes(2 * MIB))
    assert estimates.memory_for(tmp_path, capacity) == expected


@pytest.mark.parametrize("start", [b"x = 1", b"\x1f\x8b", b"BZh", b"PK\x03\x04", b"]\x00", b""])
def test_a_file_that_only_begins_like_a_packed_one_counts_as_it_is(tmp_path, start):
    (tmp_path / "model.py").write_bytes(start.ljust(MIB, b"#"))
    assert estimates.memory_for(tmp_path, capacity=100 * MIB) == pytest.approx(2 * MIB, rel=0.05)
