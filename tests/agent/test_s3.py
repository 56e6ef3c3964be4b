"""Models from a real S3-compatible server: SeaweedFS."""

import json
import subprocess

import botocore.session
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from roost_agent.artifacts.fetcher import Fetcher
from roost_agent.artifacts.inventory import Inventory
from roost_common.errors import RoostError
from roost_common.processes import ProcessGroup
from tests.agent.driving import Scheduler
from tests.support.agents import AgentProcess
from tests.support.models import trained
from tests.support.processes import free_port
from tests.support.waiting import until

pytestmark = pytest.mark.programs

KEYS = {"aws_access_key_id": "roost", "aws_secret_access_key": "not-a-real-secret"}
IDENTITIES = [
    {"name": "anonymous", "actions": ["Read:public", "List:public"]},
    {
        "name": "team",
        "credentials": [{"accessKey": KEYS["aws_access_key_id"], "secretKey": KEYS["aws_secret_access_key"]}],
        "actions": ["Admin", "Read", "List", "Write"],
    },
]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweed")
    (folder / "s3.json").write_text(json.dumps({"identities": IDENTITIES}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{protocol}": free_port() for part in parts for protocol in ("", ".grpc")}
    flags = {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.ip.bind": "127.0.0.1", "master.telemetry": "false"}
    flags |= {"dir": folder, "s3": "true", "s3.config": folder / "s3.json", "s3.port.iceberg": 0, **ports}
    flags |= {"master.volumeSizeLimitMB": 8, "volume.max": 64, "volume.minFreeSpace": 0}
    command = ["weed", "server", *(f"-{name}={value}" for name, value in flags.items())]
    config = Config(signature_version="s3v4", retries={"max_attempts": 0})
    client = botocore.session.get_session().create_client(
        "s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{ports['s3.port']}", config=config, **KEYS
    )

    def filled():
        weights = (trained("sklearn").folder / "model.joblib").read_bytes()
        try:
            for bucket in {"public", "private"} - {bucket["Name"] for bucket in client.list_buckets()["Buckets"]}:
                client.create_bucket(Bucket=bucket)
            for bucket in ("public", "private"):
                client.put_object(Bucket=bucket, Key="iris/1/model.joblib", Body=weights)
        except (BotoCoreError, ClientError):
            return False
        return True

    with (
        (folder / "log").open("w") as log,
        ProcessGroup(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT) as weed,
    ):
        until(filled, "SeaweedFS takes the artifacts", patience=90)
        yield client
        weed.kill()


@pytest.fixture(autouse=True)
def only_this_server(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.meta.endpoint_url)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    for name in KEYS:
        monkeypatch.delenv(name.upper(), raising=False)


def test_a_model_loads_from_a_private_bucket_and_from_a_signed_link(s3, tmp_path):
    signed = s3.generate_presigned_url("get_object", {"Bucket": "private", "Key": "iris/1/model.joblib"})
    uris = {"folder": "s3://private/iris/", "file": "s3://private/iris/1/model.joblib", "signed": signed}
    keys = {name.upper(): value for name, value in KEYS.items()}
    with Scheduler(tmp_path) as scheduler, AgentProcess(scheduler, tmp_path, env=keys) as agent:
        for name, uri in uris.items():
            scheduler.serve(name, trained("sklearn")._replace(folder=uri))
            assert agent.predict(name) == trained("sklearn").expected
        scheduler.load("missing", "s3://private/iri", "sklearn")
        scheduler.load("forged", signed + "0", "sklearn")
        assert "does not exist" in scheduler.failure("missing")
        assert "403" in scheduler.failure("forged")
        assert "X-Amz" not in agent.output + scheduler.failure("forged")


async def test_without_credentials_only_a_public_bucket_can_be_read(tmp_path):
    fetcher = Fetcher()
    await fetcher.fetch("s3://public/iris", tmp_path / "public", lambda: None)
    assert (tmp_path / "public/.artifact/1/model.joblib").is_file()
    with pytest.raises(RoostError, match="PermissionError"):
        await fetcher.fetch("s3://private/iris", tmp_path / "private", lambda: None)
    fetcher.close()


async def test_an_object_is_downloaded_again_only_if_it_was_overwritten(s3, tmp_path):
    fetcher = Fetcher()
    s3.put_object(Bucket="public", Key="nightly/model.txt", Body=b"monday")
    for number, uri in enumerate(["s3://public/nightly", "s3://public/nightly/model.txt"]):
        first, same, changed = (tmp_path / f"{name}-{number}" for name in ("first", "same", "changed"))
        await fetcher.fetch(uri, first, lambda: None)
        known = Inventory.read(first).content
        await fetcher.fetch(uri, same, lambda: None, known.stamp)
        assert not same.exists()
        s3.put_object(Bucket="public", Key="nightly/model.txt", Body=b"night%d" % number)
        await fetcher.fetch(uri, changed, lambda: None, known.stamp)
        assert Inventory.read(changed).content.fingerprint != known.fingerprint
    fetcher.close()
