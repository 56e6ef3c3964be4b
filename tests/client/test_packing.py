import hashlib
import io
import os
import tarfile

import pytest

from roost.packing import PIECE_BYTES, Package, PackingError

FILES = {"model.py": b"print()", "weights/é " + "long" * 40: bytes(range(256)) * 9000, "weights/empty": b""}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def unpacked(package):
    data = b"".join(package.pieces())
    assert (len(data), hashlib.sha256(data).hexdigest()) == (package.size, package.digest)
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def test_the_same_files_give_the_same_digest_wherever_and_whenever_they_were_written(tmp_path):
    first = Package(write(tmp_path / "first", FILES))
    litter = {"__pycache__/model.pyc": b"x", ".git/HEAD": b"x", "weights/.DS_Store": b"x"}
    second = write(tmp_path / "second", dict(reversed(FILES.items())) | litter)
    (second / "model.py").chmod(0o700)
    os.utime(second / "model.py", (1, 1))

    assert Package(second).uri == first.uri
    assert unpacked(first) == {f"model/{name}": data for name, data in FILES.items()}
    assert max(map(len, first.pieces())) < 2 * PIECE_BYTES
    assert Package(write(second, {"model.py": b"print(1)"})).digest != first.digest


def test_a_file_keeps_its_suffix_and_nothing_that_a_uri_would_misread(tmp_path):
    package = Package(write(tmp_path, {"v@1?.joblib": b"x"}) / "v@1?.joblib")
    assert package.uri == f"upload://{package.digest}/v_1_.joblib"
    assert unpacked(package) == {"v_1_.joblib": b"x"}


def test_a_link_within_the_artifact_stands_for_what_it_leads_to(tmp_path):
    folder = write(tmp_path / "v7", {"a/one": b"1"})
    (folder / "b").symlink_to("a")
    (folder / "two").symlink_to("a/one")
    (tmp_path / "latest").symlink_to("v7")
    assert unpacked(Package(tmp_path / "latest")) == dict.fromkeys(["model/a/one", "model/b/one", "model/two"], b"1")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.symlink_to("../secret"), "link .*/odd, which leads outside the artifact"),
        (lambda path: path.symlink_to("."), "link .*/odd, which leads to a folder that it is in"),
        (lambda path: path.symlink_to("nothing"), "/odd, which does not exist"),
        (os.mkfifo, "/odd, which is neither a file nor a folder"),
    ],
)
def test_what_cannot_be_packed_is_named(tmp_path, make, message):
    write(tmp_path, {"secret": b"x", "model/a": b"x"})
    make(tmp_path / "model/odd")
    with pytest.raises(PackingError, match=message):
        Package(tmp_path / "model")


@pytest.mark.parametrize(
    "change", [{"a": b""}, {"a": bytes(4 * PIECE_BYTES)}, {"b": b"new"}], ids=["cut", "grown", "added"]
)
def test_a_change_while_it_is_packed_is_noticed(tmp_path, change):
    pieces = Package(write(tmp_path, {"a": bytes(3 * PIECE_BYTES)})).pieces()
    next(pieces)
    write(tmp_path, change)
    with pytest.raises(PackingError, match=f"/{next(iter(change))}, which changed while"):
        list(pieces)
