"""The agent's metrics, and the rules and dashboard that read both kinds."""

import asyncio
import json
import re
import subprocess
from pathlib import Path

import httpx
import pytest

from roost_proto import scheduler_pb2 as pb
from roost_scheduler.web.metrics import NAMED_SERVERS, OTHER_SERVERS
from tests.api.cluster import model
from tests.support.agents import AgentProcess
from tests.support.processes import free_port
from tests.web.rig import PLAIN_HTTP, Samples, program

MONITORING = Path(__file__).parents[2] / "deploy" / "monitoring"


def promtool(*arguments, text=None):
    result = subprocess.run([program("promtool"), *arguments], input=text, text=True, capture_output=True)
    assert result.returncode == 0, result.stdout + result.stderr


async def test_only_so_many_servers_have_a_label_of_their_own(cluster):
    await cluster.apply(*(pb.ServerNotify(name=f"many-{each}", expectedReplicas=1) for each in range(130)))
    missing = (await cluster.scrape()).by("roost_server_missing_replicas", "server")
    assert (len(missing), missing[OTHER_SERVERS]) == (NAMED_SERVERS + 1, 130 - NAMED_SERVERS)


@pytest.mark.programs
def test_the_alert_rules_pass_their_tests():
    promtool("test", "rules", MONITORING / "alerts.test.yaml")
    alerts = set(re.findall(r"alert: (\w+)", (MONITORING / "alerts.yaml").read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", (MONITORING / "alerts.test.yaml").read_text()))


@pytest.mark.programs
def test_the_dashboards_queries_are_valid(tmp_path):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{index}", "expr": query} for index, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yaml")


@pytest.mark.programs
async def test_an_agent_counts_its_copies_and_every_metric_that_is_read_exists(cluster, tmp_path):
    address = f"127.0.0.1:{free_port()}"

    def scrape_agent():
        return httpx.get(f"http://{address}/metrics", **PLAIN_HTTP).text

    flags = ("--backend", "none", "--memory", "1Gi", "--metrics", address)
    with AgentProcess(cluster.scheduler, tmp_path, *flags) as agent:
        await asyncio.to_thread(agent.connected)
        await cluster.apply(model("iris"), model("wine"), model("exotic", requirements=["cobol"]))
        await cluster.measures("roost_models", "state", {"ModelAvailable": 2, "ScheduleFailed": 1})
        await cluster.delete("wine")
        await cluster.reaches("wine", "ModelTerminated")
        texts = [scrape_agent(), (await cluster.http.get("/metrics")).text]

    of_agent = Samples(texts[0])
    assert of_agent.by("roost_agent_copies", "state") == {"loaded": 1}
    assert of_agent.by("roost_agent_outcomes_total", "outcome") == {"loaded": 2, "unloaded": 1}
    assert (of_agent("roost_agent_connected"), of_agent("roost_agent_load_seconds_count")) == (1, 2)
    for text in texts:
        promtool("check", "metrics", text=text)
    served = {sample.name for text in texts for sample in Samples(text).all}
    assert all(name.startswith("roost_") for name in served)
    for file in MONITORING.iterdir():
        assert set(re.findall(r"roost_\w+", file.read_text())) <= served
