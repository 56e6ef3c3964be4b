import httpx
import pytest

from roost_proto import access_pb2
from roost_scheduler.web import bars, overview
from tests.api.cluster import complaint, fresh, model
from tests.support.processes import free_port
from tests.support.scripted import GIB, MIB
from tests.web.rig import PLAIN_HTTP, Samples, WebScheduler, browser_page


@pytest.mark.parametrize("header", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xff\xfe"}])
def test_without_the_token_only_the_pages_own_files_are_served(web_scheduler, header):
    with httpx.Client(base_url=web_scheduler.url, headers=header, **PLAIN_HTTP) as http:
        for path in ("/metrics", "/api/overview", "/api/model/iris", "/api/job/train", "/api/job/train/logs"):
            response = http.get(path)
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert "default-src 'none'" in http.get("/").raise_for_status().headers["Content-Security-Policy"]
        assert "javascript" in http.get("/static/main.js").headers["Content-Type"]


async def test_a_viewers_token_reads_until_it_is_revoked_and_an_agents_does_not(cluster):
    async def statuses(token):
        bearer = {"Authorization": f"Bearer {token}"}
        return {(await cluster.http.get(path, headers=bearer)).status_code for path in ("/metrics", "/api/overview")}

    viewer = await cluster.new_token("onlooker", "viewer")
    assert await statuses(viewer) == {200}
    assert await statuses(await cluster.new_token("machine", "agent", server="pool")) == {401}
    await cluster.access.RevokeToken(access_pb2.RevokeTokenRequest(name="onlooker"))
    assert await statuses(viewer) == {401}


async def test_a_wrong_request_is_told_why(cluster):
    assert "$.models" in (await cluster.http.get("/api/overview?models=-1")).json()["error"]
    assert (await cluster.http.get("/api/overview?after=soon")).status_code == 400
    assert (await cluster.http.get("/api/job/nobody")).json()["error"] == "there is no job named 'nobody'"
    assert (await cluster.http.post("/api/overview")).status_code == 405


@pytest.mark.slow
def test_the_web_port_follows_the_rules_of_the_main_port(tmp_path, web_scheduler):
    start = ("scheduler", "--state-dir", tmp_path, "--listen", f"127.0.0.1:{free_port()}", "--web")
    assert "add --plaintext" in complaint(*start, f"0.0.0.0:{free_port()}")
    assert "already in use" in complaint(*start, f"127.0.0.1:{web_scheduler.web_port}")


@pytest.mark.slow
def test_with_no_auth_the_page_answers_only_to_a_loopback_name(tmp_path):
    with WebScheduler(tmp_path, "--no-auth") as scheduler:
        url = f"{scheduler.url}/api/overview"
        assert httpx.get(url, **PLAIN_HTTP).status_code == 200
        assert httpx.get(url, headers={"Host": "site.example"}, **PLAIN_HTTP).status_code == 401


async def test_metrics_follow_models_through_their_states(cluster):
    before = await cluster.scrape()
    agent = await cluster.connect(memory=GIB, fields={"gpus": [8 * GIB]})
    agent.failures["/broken"] = "no such file"
    await cluster.serve(model("fine", memoryBytes=600 * MIB))
    await cluster.apply(
        model("crowded-out", memoryBytes=600 * MIB),
        model("huge", memoryBytes=2 * GIB),
        model("exotic", requirements=["onnx"]),
        model("broken", "/broken"),
    )
    reasons = {"LacksMemory": 1, "TooSmall": 1, "LacksCapabilities": 1, "FailedToLoad": 1}
    await cluster.measures("roost_waiting", "reason", reasons)
    await cluster.measures("roost_models", "state", {"ModelAvailable": 1, "ScheduleFailed": 3, "ModelFailed": 1})

    await cluster.delete("fine", "broken")
    await cluster.measures("roost_models", "state", {"ModelAvailable": 1, "ScheduleFailed": 2})
    now = await cluster.scrape()
    assert now.by("roost_waiting", "reason") == {"TooSmall": 1, "LacksCapabilities": 1}
    assert now("roost_server_memory_booked_bytes", server=cluster.pool) == 600 * MIB
    assert (now("roost_leader"), now("roost_server_gpus"), now("roost_server_copies")) == (1, 1, 1)
    grown = {name: now(name) - before(name) for name in ("roost_load_seconds_count", "roost_placement_seconds_count")}
    assert grown == {"roost_load_seconds_count": 2, "roost_placement_seconds_count": 3}
    assert now("roost_commit_seconds_count") > before("roost_commit_seconds_count")

    await cluster.disconnect(agent)
    await cluster.measures("roost_waiting", "reason", {"NoReplicas": 3})


async def test_a_large_cluster_is_paged_and_searched_on_the_server(cluster):
    await cluster.connect(memory=GIB)
    await cluster.apply(*(model(f"many-{each:03}") for each in range(600)), model("odd-one", memoryBytes=2 * GIB))
    await cluster.measures("roost_models", "state", {"ModelAvailable": 600, "ScheduleFailed": 1})

    first = await cluster.view()
    assert (first["models"]["total"], len(first["models"]["rows"])) == (601, overview.ROWS)
    assert [row["name"] for group in first["waiting"] for row in group["rows"]] == ["odd-one"]
    memory = first["replicas"]["rows"][0]["memory"]
    assert len(memory["pieces"]) <= bars.PIECES
    assert len(memory["pieces"]) + memory["others"] == 600
    assert (await cluster.view(models=10**30))["models"]["rows"][-1]["name"] == "odd-one"
    assert (await cluster.view(state="ScheduleFailed"))["models"]["total"] == 1
    assert (await cluster.view(on=f"{cluster.pool}/0"))["models"]["total"] == 600
    found = await cluster.view(search="ANY-599")
    assert [row["name"] for row in found["models"]["rows"]] == ["many-599"]
    assert [piece["name"] for piece in found["replicas"]["rows"][0]["memory"]["pieces"]] == ["many-599"]
    assert not any("many" in value for each in (await cluster.scrape()).all for value in each.labels.values())


async def test_a_history_ends_with_its_model_and_a_signature_stays_hidden(cluster):
    name = fresh("iris")
    await cluster.connect()
    await cluster.serve(model(name))
    assert (await cluster.view(f"model/{name}"))["sizes"][-1][1:] == [1, 1]
    await cluster.delete(name)
    await cluster.apply(model(name, "https://files.example/iris?signature=SECRET", replicas=0))
    await cluster.reaches(name, "ModelScaledDown")
    details = await cluster.view(f"model/{name}")
    assert [size[1:] for size in details["sizes"]] == [[0, 0]]
    assert "SECRET" not in str(details)


@pytest.mark.slow
async def test_a_page_that_is_up_to_date_is_answered_at_the_next_change(cluster):
    view = await cluster.view()
    applying = cluster.spawn(cluster.apply(model("iris")))
    while not view["models"]["total"]:
        before, view = view["revision"], await cluster.view(after=view["revision"])
        assert view["revision"] > before
    await applying
    await cluster.delete("iris")
    assert (await cluster.view(after=view["revision"]))["revision"] > view["revision"]


@pytest.mark.programs
async def test_a_standby_says_so_and_no_more(tmp_path):
    from tests.support.postgres import PostgresServer

    with PostgresServer() as postgres:
        shared = {"ROOST_DATABASE": postgres.new_database()}
        with WebScheduler(tmp_path / "a", env=shared) as leader, WebScheduler(tmp_path / "b", env=shared) as standby:
            async with httpx.AsyncClient(base_url=standby.url, **PLAIN_HTTP) as http:
                assert (await http.get("/api/overview")).json()["standby"]
                samples = Samples((await http.get("/metrics")).text)
            assert [(each.name, each.value) for each in samples.all] == [("roost_leader", 0)]
            async with browser_page() as page:
                await page.goto(f"{standby.url}/#token={leader.token}")
                await page.get_by_text("This scheduler stands by").wait_for()
                leader.kill()
                await page.get_by_text("Nothing is waiting").wait_for()
