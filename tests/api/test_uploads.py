"""The Artifacts service. Its grace is minutes long, so what goes when is tried on an engine in this process."""

import asyncio
import hashlib
import os
import sqlite3
from contextlib import closing

import grpc
import pytest

import roost
from roost.packing import Package
from roost_common import limits, transport
from roost_proto import artifacts_pb2 as pb
from roost_proto import artifacts_pb2_grpc, control_pb2, scheduler_pb2
from roost_scheduler.api import uploads
from roost_scheduler.api.binding import bind
from roost_scheduler.engine import Engine
from roost_scheduler.serve import SERVICES
from roost_scheduler.store.sqlite import SqliteFile
from roost_scheduler.store.store import CHUNK_BYTES, Store
from tests.api.cluster import Cluster, model, refusal
from tests.support.postgres import PostgresServer
from tests.support.processes import SharingScheduler, free_port
from tests.support.scripted import with_token
from tests.support.waiting import eventually


def digest_of(data):
    return hashlib.sha256(data).hexdigest()


def uri_of(data):
    return f"upload://{digest_of(data)}/model"


def chunks_of(data, **claims):
    yield pb.UploadChunk(**{"digest": digest_of(data), "size": len(data)} | claims)
    for start in range(0, len(data), 700_000):
        yield pb.UploadChunk(data=data[start : start + 700_000])


def artifacts(cluster):
    return with_token(artifacts_pb2_grpc.ArtifactsStub(cluster.channel), cluster.scheduler.token)


async def upload(cluster, data):
    await artifacts(cluster).Upload(chunks_of(data))
    return data


async def download(cluster, data):
    return b"".join(
        [each.data async for each in artifacts(cluster).Download(pb.DownloadRequest(upload=digest_of(data)))]
    )


class InProcess:
    """A scheduler's services on this test's own loop."""

    token = None

    def __init__(self, folder):
        self.address, self.engine, self.file = f"127.0.0.1:{free_port()}", Engine(), SqliteFile(folder / "store.db")
        self.file.create_if_missing()
        self.engine.lead(Store(self.file))

    def lead_again(self):
        self.engine.stop()
        self.engine.store.close()
        self.engine.lead(Store(self.file))

    def stored(self):
        return sorted(key.partition(".")[0] for key in self.engine.store.list_chunks())

    async def comes_to_hold(self, *contents):
        await eventually(lambda: self.stored() == sorted(map(digest_of, contents)), "the rest has gone")


@pytest.fixture
async def near(tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "BEAT_SECONDS", 0.01)
    scheduler = InProcess(tmp_path)
    server = grpc.aio.server()
    for descriptor, service in SERVICES.items():
        bind(server, descriptor, service(scheduler.engine))
    server.add_insecure_port(scheduler.address)
    await server.start()
    cluster = Cluster(scheduler)
    yield cluster
    await cluster.close()
    await server.stop(None)
    scheduler.engine.stop()
    scheduler.engine.store.close()


@pytest.mark.parametrize("length", [0, 10, CHUNK_BYTES, 2 * CHUNK_BYTES + 1])
async def test_what_is_uploaded_comes_back_and_is_missing_no_more(cluster, length):
    data, absent = await upload(cluster, os.urandom(length)), digest_of(b"absent")
    assert await download(cluster, data) == data
    assert (await artifacts(cluster).Missing(pb.Digests(digests=[digest_of(data), absent]))).digests == [absent]


async def test_what_is_nowhere_can_be_neither_downloaded_nor_applied(cluster, iris):
    for request in (pb.DownloadRequest(upload="0" * 64), pb.DownloadRequest(model=iris, fingerprint="f")):
        assert (await refusal(artifacts(cluster).Download(request)))[0] == "NOT_FOUND"
    definition = model(iris, uri_of(b"absent"))
    code, message = await refusal(cluster.apply(model("fine"), definition))
    assert (code, message.split(" that")[0]) == ("FAILED_PRECONDITION", "objects[1]: modelSpec.uri names an upload")
    assert (await refusal(cluster.api.LoadModel(scheduler_pb2.LoadModelRequest(model=definition))))[0] == code
    assert await cluster.apply(definition, dry_run=True)
    assert await cluster.models() == {}


async def test_an_upload_past_the_limit_is_refused_before_its_bytes_come(cluster):
    call = artifacts(cluster).Upload()
    await call.write(pb.UploadChunk(digest="0" * 64, size=limits.UPLOAD_BYTES + 2**29))
    assert await refusal(call) == ("RESOURCE_EXHAUSTED", "the upload takes 1.5 GiB; the limit for one is 1 GiB")


@pytest.mark.parametrize(
    ("claims", "message"),
    [
        ({"digest": "0" * 64}, "have the digest"),
        ({"digest": "../x"}, "is not a digest"),
        ({"size": 2 * CHUNK_BYTES}, "goes on past"),
        ({"size": 4 * CHUNK_BYTES}, "ended after"),
    ],
)
async def test_bytes_that_are_not_as_announced_leave_nothing(near, claims, message):
    # As Roost's client sends them: gRPC's asyncio client can lose a refusal that crosses a write.
    with grpc.insecure_channel(near.scheduler.address, transport.CHANNEL_OPTIONS) as channel:
        send = artifacts_pb2_grpc.ArtifactsStub(channel).Upload
        with pytest.raises(grpc.RpcError) as caught:
            await asyncio.to_thread(send, chunks_of(bytes(3 * CHUNK_BYTES), **claims))
    assert (caught.value.code().name, message in caught.value.details()) == ("INVALID_ARGUMENT", True)
    await near.scheduler.comes_to_hold()


@pytest.mark.parametrize("cut", ["by the caller", "by a takeover"])
async def test_an_upload_that_is_cut_off_leaves_nothing_and_spoils_no_other(near, cut):
    data, call = os.urandom(3 * CHUNK_BYTES), artifacts(near).Upload()
    await call.write(pb.UploadChunk(digest=digest_of(data), size=len(data), data=bytes(2 * CHUNK_BYTES)))
    await eventually(near.scheduler.stored, "some of it is stored")
    await asyncio.gather(upload(near, data), upload(near, data))
    call.cancel() if cut == "by the caller" else near.scheduler.lead_again()
    await near.scheduler.comes_to_hold(data)
    assert await download(near, data) == data
    call.cancel()


async def test_an_upload_stays_for_what_serves_and_for_the_rollback_target_and_no_longer(near, monkeypatch):
    await near.connect()
    first, second, third, _unused = [await upload(near, os.urandom(100)) for _ in range(4)]
    await near.serve(model("twin", uri_of(first)))
    for data in (first, second, third):
        await near.serve(model("iris", uri_of(data)))
    assert len(near.scheduler.stored()) == 4

    monkeypatch.setattr(uploads, "GRACE_SECONDS", 0)
    await near.scheduler.comes_to_hold(first, second, third)
    await near.delete("twin")
    await near.scheduler.comes_to_hold(second, third)
    near.scheduler.lead_again()
    await near.connect()
    await near.control.Rollback(control_pb2.RollbackRequest(model="iris"))
    await near.rolled_out("iris")
    assert [await download(near, each) for each in (second, third)] == [second, third]
    await near.delete("iris")
    await near.scheduler.comes_to_hold()


async def test_an_upload_that_was_just_asked_after_outlives_its_last_user(near, monkeypatch):
    asked, other = await upload(near, b"asked"), await upload(near, b"other")
    await near.apply(model("a", uri_of(asked)), model("b", uri_of(other)))
    monkeypatch.setattr(uploads, "GRACE_SECONDS", 0)
    await upload(near, b"unused")
    await near.scheduler.comes_to_hold(asked, other)

    monkeypatch.setattr(uploads, "GRACE_SECONDS", 600)
    await artifacts(near).Missing(pb.Digests(digests=[digest_of(asked)]))
    await near.delete("a", "b")
    await near.scheduler.comes_to_hold(asked)
    await near.apply(model("c", uri_of(asked)))


async def test_a_damaged_upload_is_dropped_so_that_it_can_be_sent_again(near):
    data = await upload(near, b"weights")
    with closing(sqlite3.connect(near.scheduler.file.path)) as database, database:
        database.execute("UPDATE chunks SET data = ?", [b"weighty"])
    assert (await refusal(download(near, data)))[0] == "NOT_FOUND"
    assert await download(near, await upload(near, data)) == data


@pytest.mark.slow
async def test_uploads_are_part_of_a_backup(own_cluster, tmp_path):
    data = await upload(own_cluster, os.urandom(3 * CHUNK_BYTES))
    await own_cluster.apply(model("iris", uri_of(data)))
    backup = await own_cluster.backup(tmp_path / "saved")
    await own_cluster.lose_store()
    await own_cluster.restore(backup)
    assert await download(own_cluster, data) == data


@pytest.mark.slow
@pytest.mark.programs
async def test_an_upload_finds_the_leader_and_outlasts_it(tmp_path):
    (tmp_path / "weights.bin").write_bytes(os.urandom(3 * CHUNK_BYTES))
    spec = {"storageUri": os.path.relpath(tmp_path / "weights.bin")}
    manifest = {"apiVersion": "mlops.seldon.io/v1alpha1", "kind": "Model", "metadata": {"name": "iris"}, "spec": spec}
    with (
        PostgresServer() as database,
        SharingScheduler(tmp_path / "a", database.url(), "--token=shared") as leader,
        SharingScheduler(tmp_path / "b", database.url(), "--token=shared") as standby,
        roost.Client(f"{standby.address},{leader.address}", token="shared") as client,
    ):
        client.apply(manifest)
        leader.kill()
        sent = []
        assert (client.apply(manifest, uploading=sent.append)[0].change, sent) == ("unchanged", [])
        packed = b"".join(Package(tmp_path / "weights.bin").pieces())
        cluster = Cluster(standby)
        assert await download(cluster, packed) == packed
        await cluster.close()
