"""Storage credentials reach the store that they are for, and nothing else."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import roost
from roost_agent.artifacts import secrets
from roost_agent.artifacts.fetcher import Fetcher
from roost_agent.artifacts.inventory import ARTIFACT
from roost_common.errors import RoostError
from tests.agent.driving import Scheduler
from tests.agent.test_s3 import KEYS, s3  # noqa: F401
from tests.support.agents import AgentProcess
from tests.support.jobs import job, python
from tests.support.models import trained
from tests.support.waiting import until

SECRET_KEY = KEYS["aws_secret_access_key"]


def write(file, kind="s3", name="s3", **parameters):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump({"type": kind, "name": name, "parameters": parameters}))
    return file


def mount(folder, **content):
    """As a kubelet lays a Secret out."""
    write(folder / "..2027_01_01" / "config", **content)
    (folder / "..data").symlink_to("..2027_01_01")
    (folder / "config").symlink_to("..data/config")
    return folder


@pytest.fixture(autouse=True)
def no_credentials(tmp_path, monkeypatch):
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "CLOUDSDK_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    for name in (*KEYS, "AWS_PROFILE", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
async def fetch(tmp_path_factory):
    fetcher = Fetcher()

    async def fetch(uri, secret=""):
        folder = tmp_path_factory.mktemp("fetched") / ARTIFACT
        await fetcher.fetch(uri, folder.parent, lambda: None, secret=str(secret))
        return [str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()]

    yield fetch
    fetcher.close()


def test_a_secret_is_a_file_or_a_mounted_folder_and_its_name_is_the_uris_scheme(tmp_path):
    content = {"name": "minio", "provider": "minio", "access_key_id": 1234, "secret_access_key": "no", "endpoint": "db"}
    remote = secrets.read(mount(tmp_path / "mounted", **content))
    assert remote == secrets.read(write(tmp_path / "plain", **content))
    assert [remote.options[name] for name in ("key", "secret", "endpoint_url")] == ["1234", "no", "https://db"]
    assert remote.address("minio://models/iris") == remote.address("minio:models/iris") == "s3://models/iris"
    assert "1234" not in repr(remote)
    with pytest.raises(RoostError, match="start with minio://"):
        remote.address("s3://models/iris")


@pytest.mark.parametrize("name", ["../token", "/etc/passwd", "..data", "a/b", "a\n", "x" * 254])
def test_a_name_cannot_lead_out_of_the_folder(tmp_path, name):
    with pytest.raises(RoostError, match="must be a name"):
        secrets.locate(tmp_path, name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'parameters: {secret_access_key: "hush', "is not YAML"),
        (b"hush\xff", "is not YAML"),
        (b"hush", "must have a name, a type"),
        (b"{name: a, type: s3, parameters: {secret_access_key: [hush]}}", "one value each"),
        (b"{name: a, type: hush, parameters: {}}", "type s3 or gcs"),
        (b"{name: a, type: s3, parameters: {secret_access_key: hush}}", "both access_key_id"),
        (b"{name: a, type: gcs, parameters: {token: hush}}", "must have service_account_credentials"),
        (b"{name: a, type: gcs, parameters: {service_account_credentials: hush}}", "not a service account's"),
        pytest.param(b"hush" * 2**19, "larger than", id="huge"),
    ],
)
def test_a_bad_secret_is_named_and_never_quoted(tmp_path, content, cause):
    (tmp_path / "team").write_bytes(content)
    with pytest.raises(RoostError, match=f"the secret 'team' .*{cause}") as refusal:
        secrets.read(tmp_path / "team")
    assert "hush" not in str(refusal.value)


def test_a_secret_that_is_missing_or_has_two_keys_is_refused(tmp_path):
    with pytest.raises(RoostError, match="needs an agent with --secrets-dir"):
        secrets.locate(None, "team")
    with pytest.raises(RoostError, match="there is no secret 'team'"):
        secrets.read(tmp_path / "team")
    write(mount(tmp_path / "team") / "second")
    with pytest.raises(RoostError, match="exactly one key, and has 2"):
        secrets.read(tmp_path / "team")


@pytest.mark.slow
async def test_a_refusal_that_repeats_the_key_is_shown_without_it(tmp_path, web, fetch, monkeypatch):
    refusal = b"<Error><Code>InvalidAccessKeyId</Code><Message>no such key: AKIAHUSH</Message></Error>"
    web.pages["/models"] = lambda page: page.answer(refusal, status=403)
    monkeypatch.setattr(web.RequestHandlerClass, "do_HEAD", lambda page: page.answer(b"", 404), raising=False)
    secret = write(tmp_path / "team", access_key_id="AKIAHUSH", secret_access_key="other", endpoint=web.url)
    with pytest.raises(RoostError, match=r"no such key: \*\*\*"):
        await fetch("s3://models/iris", secret)


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"access_token": "granted", "expires_in": 3600}')


@pytest.fixture
def google_key(web, monkeypatch):
    """A service account's key, for a stand-in of Google's store that has one private file."""
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", web.url)

    def private(answer):
        def page(request):
            allowed = request.headers["Authorization"] == "Bearer granted"
            request.answer(*((answer(request),) if allowed else (b"{}", 403)))

        return page

    def listing(request):
        prefix = parse_qs(urlsplit(request.path).query).get("prefix", [""])[0]
        items = [{"name": "iris/model.bst", "size": 7}] * "iris/model.bst".startswith(prefix)
        return json.dumps({"items": items}).encode()

    web.pages["/storage/v1/b/models/o"] = private(listing)
    web.pages["/download/storage/v1/b/models/o/iris%2Fmodel.bst"] = private(lambda _: b"weights")
    pem = rsa.generate_private_key(65537, 2048).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    account = {"type": "service_account", "project_id": "team", "client_email": "roost@team.invalid"}
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenEndpoint) as tokens:
        threading.Thread(target=tokens.serve_forever, args=(0.02,), daemon=True).start()
        yield json.dumps(account | {"private_key": pem.decode(), "token_uri": f"http://127.0.0.1:{tokens.server_port}"})
        tokens.shutdown()


@pytest.mark.slow
async def test_a_google_key_works_from_a_secret_and_from_the_standard_variable(
    tmp_path, google_key, fetch, monkeypatch
):
    (tmp_path / "key.json").write_text(google_key)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
    keyed = write(tmp_path / "keyed", "gcs", "gcs", service_account_credentials=google_key)
    inherited = write(tmp_path / "inherited", "gcs", "gcs", env_auth=True)
    assert await fetch("gcs://models/iris", keyed) == await fetch("gcs://models/iris", inherited) == ["model.bst"]
    assert await fetch("gs://models/iris") == ["model.bst"]
    with pytest.raises(RoostError, match="Forbidden"):
        await fetch("gs://models/iris", write(tmp_path / "public", "google cloud storage", "gs", anonymous=True))


@pytest.mark.slow
async def test_a_hugging_face_token_comes_from_the_standard_variable(tmp_path, web, fetch, monkeypatch):
    for name, value in {"ENDPOINT": web.url, "HOME": tmp_path, "HUB_DISABLE_TELEMETRY": 1, "TOKEN": "hush"}.items():
        monkeypatch.setenv(f"HF_{name}", str(value))
    web.pages["/api/models/team/iris"] = web.pages["/api/models/team/iris/revision/main"] = b'{"id": "team/iris"}'
    web.pages["/api/models/team/iris/tree/main"] = b'[{"type": "file", "path": "model.bst", "size": 7, "oid": "0"}]'
    web.pages["/team/iris/resolve/main/model.bst"] = lambda page: page.answer(
        b"weights", 200 if page.headers["Authorization"] == "Bearer hush" else 401
    )
    assert await fetch("hf://team/iris") == ["model.bst"]


@pytest.fixture
def team(s3, monkeypatch):  # noqa: F811
    """The parameters that open the private bucket."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.meta.endpoint_url)
    keys = {name.removeprefix("aws_"): value for name, value in KEYS.items()}
    return keys | {"provider": "minio", "env_auth": False, "endpoint": s3.meta.endpoint_url}


@pytest.mark.programs
async def test_one_models_secret_opens_nothing_for_the_next_and_can_be_replaced(tmp_path, team, fetch):
    assert await fetch("s3://private/iris", write(tmp_path / "team", **team)) == ["1/model.joblib"]
    with pytest.raises(RoostError, match="PermissionError"):
        await fetch("s3://private/iris")
    with pytest.raises(RoostError, match="PermissionError"):
        await fetch("s3://private/iris", write(tmp_path / "team", **team | {"secret_access_key": "revoked"}))


@pytest.mark.programs
async def test_a_profile_in_the_standard_file_serves_unless_a_secret_says_otherwise(tmp_path, team, fetch, monkeypatch):
    (tmp_path / "credentials").write_text("[team]\n" + "".join(f"{name}={value}\n" for name, value in KEYS.items()))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_PROFILE", "team")
    assert await fetch("s3://private/iris") == ["1/model.joblib"]
    assert await fetch("s3://private/iris", write(tmp_path / "inherited", env_auth=True)) == ["1/model.joblib"]
    with pytest.raises(RoostError, match="PermissionError"):
        await fetch("s3://private/iris", write(tmp_path / "anonymous", env_auth=False))


@pytest.mark.programs
def test_credentials_reach_no_store_log_status_server_or_worker(tmp_path, team):
    folder, cluster, told = tmp_path / "secrets", tmp_path / "cluster", tmp_path / "cluster/worker-variables"
    mount(folder / "team", name="minio", **team)
    mount(folder / "stale", name="minio", **team | {"secret_access_key": f"{SECRET_KEY}-stale"})
    (folder / "broken").write_text(f'secret_access_key: "{SECRET_KEY}')
    variables = {"AWS_ACCESS_KEY_ID": "unknown", "AWS_SECRET_ACCESS_KEY": SECRET_KEY, "HF_TOKEN": SECRET_KEY}
    flags = ("--secrets-dir", folder, "--run-jobs", "--log-level", "debug")
    cluster.mkdir()
    with (
        Scheduler(cluster, "--log-level", "debug") as scheduler,
        AgentProcess(scheduler, cluster, *flags, env=variables) as agent,
        roost.Client(scheduler.address, state_dir=scheduler.state_dir) as client,
    ):
        for name in ("team", "stale", "broken", "absent"):
            scheduler.load(name, "minio://private/iris", "sklearn", storageConfig={"storageSecretName": name})
        scheduler.reaches("team", "ModelAvailable")
        assert agent.predict("team") == trained("sklearn").expected
        assert "PermissionError" in scheduler.failure("stale")
        assert "the secret 'broken' is not YAML" in scheduler.failure("broken")
        assert "there is no secret 'absent'" in scheduler.failure("absent")
        scheduler.delete("stale", "broken", "absent")
        client.refresh("team")  # It would fail without the secret.

        client.apply(job("teller", python("import os, sys; open(sys.argv[1], 'w').write(str(os.environ))", told)))
        until(lambda: told.exists() and "MASTER_PORT" in told.read_text(), "the worker tells its variables")
        server = agent.server_process()
        assert SECRET_KEY not in str([server.environ(), server.cmdline(), scheduler.statuses(), client.events()])
    files = [file for file in cluster.rglob("*") if file.is_file()]
    assert {told, scheduler.log, agent.log, *scheduler.state_dir.iterdir()} <= set(files)
    assert [file for file in files if SECRET_KEY.encode() in file.read_bytes()] == []
