"""Which bytes an artifact is, and when its source need not be read to know."""

import io
import itertools
import os
import shutil
from email.utils import formatdate

import pytest

from roost_agent.artifacts import errands, sources
from roost_agent.artifacts.inventory import ARTIFACT, Inventory
from roost_agent.journal import MODEL_BYTES, Journal
from roost_common.errors import RoostError
from tests.agent.test_fetching import FILES, archive_of, contents, folder_of

LONG_AGO = formatdate(0, usegmt=True)


@pytest.fixture
def fetch(tmp_path):
    """Gives the content and its folder. The content is None if the stamp spared a download."""
    numbers = itertools.count()

    def fetch(uri, known=None, progress=lambda: None):
        folder = tmp_path / f"fetched-{next(numbers)}"
        errands.fetch(folder, progress, str(uri), known.stamp if known else "")
        inventory = Inventory.read(folder)
        return inventory and inventory.content, folder

    return fetch


def page_with(body, **headers):
    def answer(page):
        page.send_response(200)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            page.send_header(name.replace("_", "-"), value)
        page.end_headers()
        page.wfile.write(body)

    return answer


def test_the_fingerprint_follows_names_and_bytes_and_not_the_source(tmp_path, fetch):
    plain, _ = fetch(folder_of(tmp_path / "plain", FILES))
    packed, _ = fetch(archive_of(tmp_path / "packed.zip", FILES))
    renamed, _ = fetch(folder_of(tmp_path / "renamed", {f"{name}.old": data for name, data in FILES.items()}))
    assert plain.fingerprint == packed.fingerprint != renamed.fingerprint


def test_an_overwrite_is_noticed_though_it_keeps_the_size_and_the_time(tmp_path, fetch):
    source = folder_of(tmp_path / "source", FILES)
    known, _ = fetch(source)
    assert fetch(source, known)[0] is None
    before = (file := source / "model.joblib").stat()
    file.write_bytes(b"WEIGHTS")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fetch(source, known)[0].fingerprint != known.fingerprint


def test_a_folder_that_changes_while_it_is_fetched_is_fetched_again(tmp_path, fetch):
    source, new = folder_of(tmp_path / "source", FILES), dict.fromkeys(FILES, b"new")
    overwrites = [new]
    _, folder = fetch(source, progress=lambda: overwrites and folder_of(source, overwrites.pop()))
    assert contents(folder / ARTIFACT) == new
    with pytest.raises(RoostError, match="it keeps changing"):
        fetch(source, progress=lambda: folder_of(source, {"model.joblib": os.urandom(8)}))


def test_a_web_file_that_changes_while_it_is_fetched_is_fetched_again(web, fetch):
    web.pages["/model"] = page_with(b"o" * 2**16, ETag='"1"')
    _, folder = fetch(f"{web.url}/model", progress=lambda: web.pages.update({"/model": page_with(b"new", ETag='"2"')}))
    assert contents(folder / ARTIFACT) == {"model": b"new"}


@pytest.mark.parametrize(
    ("headers", "is_spared"),
    [
        ({"ETag": '"1"'}, True),
        ({"Last_Modified": LONG_AGO}, True),
        ({"Last_Modified": formatdate(2**32, usegmt=True)}, False),
        ({"ETag": 'W/"1"'}, False),
        ({}, False),
    ],
)
def test_a_web_file_is_downloaded_unless_its_headers_vouch_for_it(web, fetch, headers, is_spared):
    web.pages["/model"] = page_with(b"weights", **headers)
    known, _ = fetch(f"{web.url}/model")
    assert (fetch(f"{web.url}/model", known)[0] is None) == is_spared


@pytest.mark.parametrize("mark", ["ETag", "generation", "blob_id", "mtime"])
def test_a_buckets_listing_is_trusted_only_for_what_follows_the_bytes(mark):
    class Bucket:
        def __init__(self, value):
            self.info = lambda _: {"name": "bucket/model", "type": "file", "size": 1, mark: value}

    old, new = (sources._tree(Bucket(value), "s3://bucket/model") for value in "12")
    assert old.telling == (old.description != new.description) == (mark != "mtime")


@pytest.mark.parametrize("part_size", [1, 7, 1000])
def test_a_bundle_carries_the_content_and_nothing_that_the_model_wrote(tmp_path, fetch, part_size):
    content, folder = fetch(folder_of(tmp_path / "source", FILES | {"empty": b""}))
    shutil.copy(folder / ARTIFACT / "model.joblib", folder / ARTIFACT / "scratch")
    bundle, is_last = io.BytesIO(), False
    while not is_last:
        part, is_last = Inventory.read(folder).bundle_part(folder, bundle.tell(), part_size)
        bundle.write(part)
    (tmp_path / "bundle").write_bytes(bundle.getvalue())
    errands.open_bundle(tmp_path / "peer", lambda: None, str(tmp_path / "bundle"))
    assert Inventory.read(tmp_path / "peer").content.fingerprint == content.fingerprint


def test_a_models_log_keeps_its_own_latest_lines_whole():
    journal = Journal()
    listen = journal.listener()
    listen(b"[iris_1] chatter\n" * MODEL_BYTES + b"[other_1] aside\n[iris")
    listen(b"_2] last\nunmarked\n")
    kept, offset = journal.read("iris", 0, 2**20)
    assert len(kept) <= MODEL_BYTES
    assert set(kept.splitlines()) == {b"[iris_1] chatter", b"[iris_2] last"}
    assert journal.read("iris", offset, 2**20) == (b"", offset)
