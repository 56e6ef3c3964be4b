import asyncio
import contextlib
import datetime
import io
import ipaddress
import itertools
import json
import os
import shutil
import ssl
import tarfile
import zipfile
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from roost_agent.artifacts import errands, sources, worker
from roost_agent.artifacts.destination import Destination
from roost_agent.artifacts.fetcher import Fetcher
from roost_common.errors import RoostError
from tests.support.waiting import eventually

FILES = {"model.joblib": b"weights", "data/words.txt": b"words"}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def folder_of(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def archive_of(path, files):
    """In a tar, text stands for a link to it."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.fixture
def fetch_here(tmp_path):
    """What a worker does, without the process."""

    def fetch(uri):
        errands.fetch(tmp_path / "staging", lambda: None, str(uri))
        return contents(tmp_path / "staging/.artifact")

    return fetch


@pytest.fixture
async def fetch(tmp_path):
    fetcher, numbers = Fetcher(), itertools.count()

    async def fetch(uri, progress=lambda: None):
        folder = tmp_path / f"staging-{next(numbers)}"
        await fetcher.fetch(str(uri), folder, progress)
        return contents(folder / ".artifact")

    with contextlib.closing(fetcher):
        yield fetch


def workers():
    found = set()
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.NoSuchProcess):
            found |= {child.pid} if worker.__name__ in child.cmdline() else set()
    return found


def test_a_local_folder_is_copied_with_its_inner_links(tmp_path, fetch_here):
    source = folder_of(tmp_path / "my model", FILES)
    (source / "latest").symlink_to(source / "model.joblib")
    fetch_here(source.as_uri())
    shutil.rmtree(source)
    assert contents(tmp_path / "staging/.artifact") == FILES | {"latest": b"weights"}


@pytest.mark.parametrize("name", ["model.zip", "model.tar.gz"])
@pytest.mark.parametrize(("packed_in", "unpacked_in"), [("", ""), ("iris/", ""), ("3/", "3/")])
def test_an_archive_is_unpacked_and_loses_a_wrapper_that_is_no_version(
    tmp_path, fetch_here, name, packed_in, unpacked_in
):
    archive = archive_of(tmp_path / name, {packed_in + file: content for file, content in FILES.items()})
    assert fetch_here(archive) == {unpacked_in + file: content for file, content in FILES.items()}
    assert sorted(os.listdir(tmp_path / "staging")) == [".artifact", ".inventory"]  # noqa: PTH208


@pytest.mark.parametrize("name", ["model.zip", "model.tar.gz"])
@pytest.mark.parametrize("member", ["../../escaped", "{outside}/escaped"])
def test_no_archive_writes_outside(tmp_path, fetch_here, name, member):
    with pytest.raises(RoostError, match="leads outside"):
        fetch_here(archive_of(tmp_path / name, {member.format(outside=tmp_path): b"x"}))
    assert not (tmp_path / "escaped").exists()


def test_no_archive_writes_through_a_link(tmp_path, fetch_here):
    with pytest.raises(RoostError, match="'door' is neither a file nor a link to a file in the archive"):
        fetch_here(archive_of(tmp_path / "model.tar.gz", {"door": str(tmp_path), "door/escaped": b"x"}))
    assert not (tmp_path / "escaped").exists()


def test_no_object_key_writes_outside(tmp_path):
    class Bucket:
        def info(self, _):
            return {"name": "bucket/iris", "type": "directory"}

        def find(self, *_, **__):
            return {"bucket/iris/../../escaped": {"type": "file", "size": 1}}

    with pytest.raises(RoostError, match="leads outside"):
        sources._tree(Bucket(), "s3://bucket/iris").download(Destination(tmp_path / "staging/artifact", lambda: None))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda source: (source / "secret").symlink_to(source.parent), "the link secret leads outside"),
        (lambda source: (source / "loop").symlink_to(source), "the link loop leads to a folder that holds it"),
        (lambda source: (source / "lost").symlink_to("gone"), "the link lost leads to nothing"),
        (lambda source: os.mkfifo(source / "pipe"), "neither a file nor a folder"),
        (lambda source: None, "it is empty"),
    ],
)
def test_a_folder_that_is_no_artifact_is_refused(tmp_path, fetch_here, spoil, complaint):
    (tmp_path / "source").mkdir()
    spoil(tmp_path / "source")
    with pytest.raises(RoostError, match=complaint):
        fetch_here(tmp_path / "source")


@pytest.mark.parametrize("uri", ["models/iris", "ftp://127.0.0.1/iris", ""])
def test_an_unknown_kind_of_uri_gets_the_list_of_known_ones(fetch_here, uri):
    with pytest.raises(RoostError, match="s3://, gs://"):
        fetch_here(uri)


async def test_one_worker_serves_fetch_after_fetch_and_survives_a_failure(tmp_path, fetch):
    source = folder_of(tmp_path / "source", FILES)
    assert await fetch(source) == FILES
    first = workers()
    with pytest.raises(RoostError, match=f"cannot fetch {tmp_path}/missing: it does not exist"):
        await fetch(tmp_path / "missing")
    assert await fetch(source / "model.joblib") == {"model.joblib": b"weights"}
    assert first
    assert workers() <= first


async def test_a_signed_query_reaches_the_server_intact_and_appears_in_no_error(web, fetch):
    query = "?X-Credential=a%2Fb&X-Signature=hush"
    web.pages["/my%20model.bst"] = b"trees"
    web.pages["/denied"] = lambda page: page.answer(b"", status=403)
    assert await fetch(f"{web.url}/my model.bst{query}") == {"my model.bst": b"trees"}
    assert web.requests == [f"/my%20model.bst{query}"]
    for path, complaint in (("denied", "403"), ("missing", "does not exist")):
        with pytest.raises(RoostError, match=complaint) as failure:
            await fetch(f"{web.url.replace('//', '//me:hush@')}/{path}{query}")
        assert "hush" not in str(failure.value)


async def test_a_download_that_is_cut_short_or_cannot_fit_fails(web, fetch):
    web.pages["/cut"] = lambda page: page.answer(b"half", length=1000)
    web.pages["/vast"] = lambda page: page.answer(b"", length=2**60)
    with pytest.raises(RoostError, match="payload is not completed"):
        await fetch(f"{web.url}/cut")
    with pytest.raises(RoostError, match="the agent's disk is too full: it needs"):
        await fetch(f"{web.url}/vast")


def test_a_disk_that_fills_midway_is_named(tmp_path):
    destination = Destination(tmp_path / "artifact", lambda: None)
    destination.path("model").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space") as failure:
        destination.write("model", io.BytesIO(b"weights"))
    assert worker._describe(failure.value) == "the agent's disk is full"


async def test_a_stalled_download_fails_by_itself(tmp_path, web):
    web.pages["/model"] = web.stall
    with pytest.raises(RoostError, match="nothing arrived for 1 s"):
        await Fetcher(stall_seconds=1).fetch(f"{web.url}/model", tmp_path / "artifact", lambda: None)
    await eventually(lambda: not workers(), "the worker is killed")


@pytest.mark.slow
async def test_stalled_downloads_hold_up_no_other_and_end_when_cancelled(tmp_path, web, fetch):
    web.pages["/model"] = web.stall
    progress = []
    stalled = [asyncio.create_task(fetch(f"{web.url}/model", lambda: progress.append(1))) for _ in range(3)]
    await eventually(lambda: len(web.requests) == 3 and len(progress) >= 6, "the first bytes count as progress")
    busy = workers()
    assert await fetch(folder_of(tmp_path / "source", FILES)) == FILES
    for task in stalled:
        task.cancel()
    await asyncio.wait(stalled)
    assert not busy & workers()


def self_signed(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=loopback")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    path.write_bytes(certificate.public_bytes(pem) + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(path)
    return tls


async def test_https_takes_only_a_trusted_certificate(tmp_path, start_web, fetch, monkeypatch):
    trusted, stranger = (start_web(self_signed(tmp_path / name)) for name in ("trusted.pem", "stranger.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.pem"))
    trusted.pages["/model.zip"] = archive_of(tmp_path / "model.zip", FILES).read_bytes()
    assert await fetch(f"{trusted.url}/model.zip") == FILES
    with pytest.raises(RoostError, match="certificate"):
        await fetch(f"{stranger.url}/model.zip")


async def test_a_folder_comes_from_a_hugging_face_hub(tmp_path, web, fetch, monkeypatch):
    for name, value in {"ENDPOINT": web.url, "HOME": tmp_path, "HUB_DISABLE_TELEMETRY": 1}.items():
        monkeypatch.setenv(f"HF_{name}", str(value))
    tree = [{"type": "file", "path": name, "size": len(content), "oid": "0"} for name, content in FILES.items()]
    web.pages["/api/models/team/iris"] = web.pages["/api/models/team/iris/revision/main"] = b'{"id": "team/iris"}'
    web.pages["/api/models/team/iris/tree/main"] = json.dumps(tree).encode()
    web.pages |= {f"/team/iris/resolve/main/{name}": content for name, content in FILES.items()}
    assert await fetch("hf://team/iris") == FILES


async def test_a_folder_comes_from_a_public_google_bucket(tmp_path, web, fetch, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", web.url)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)

    def list_objects(page):
        prefix = parse_qs(urlsplit(page.path).query).get("prefix", [""])[0]
        items = [{"name": f"iris/{name}", "size": len(content)} for name, content in FILES.items()]
        page.answer(json.dumps({"items": [item for item in items if item["name"].startswith(prefix)]}).encode())

    web.pages["/storage/v1/b/models/o"] = list_objects
    for name, content in FILES.items():
        web.pages[f"/download/storage/v1/b/models/o/iris%2F{name.replace('/', '%2F')}"] = content
    assert await fetch("gs://models/iris") == FILES
