"""Where a request goes, and what it holds. A small HTTP server records what a gateway would be sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

import roost
from roost.tensors import as_request
from tests.support.agents import AgentProcess
from tests.support.models import ROWS, corrupt_model, python_model
from tests.support.processes import free_port


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_known = "absent" not in self.path
        self.send_response(200 if is_known else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"path": self.path, **request} if is_known else {"error": "no absent"}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def gateway():
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("rows", "shape", "datatype", "data"),
    [
        ([[1, 2.5], [3, None]], [2, 2], "FP64", [1, 2.5, 3, None]),
        ([1, 2, 3], [1, 3], "INT64", [1, 2, 3]),
        ([["a"], ["b"]], [2, 1], "BYTES", ["a", "b"]),
        (np.ones((1, 2, 1)), [1, 2, 1], "FP64", [1, 1]),
    ],
)
def test_rows_become_one_tensor(rows, shape, datatype, data):
    [tensor] = as_request(rows)["inputs"]
    assert (tensor["shape"], tensor["datatype"], tensor["data"]) == (shape, datatype, data)


@pytest.mark.parametrize("rows", [[[1, 2], [3]], [1, [2]], [], [[]], [[1, "a"]], 7, {"instances": [[1]]}])
def test_what_is_neither_rows_nor_a_request_is_refused(rows):
    with pytest.raises(roost.InvalidRequest):
        as_request(rows)


def test_a_request_goes_to_the_gateway_that_is_named(running_cluster, gateway, tmp_path):
    request = {"inputs": [{"name": "x", "shape": [1], "datatype": "FP32", "data": [1.5]}]}
    (tmp_path / "r.json").write_text(json.dumps(request), encoding="utf-8-sig")
    reply = running_cluster.ok("infer", "trial.experiment", f"@{tmp_path}/r.json", ROOST_GATEWAY=gateway)
    assert json.loads(reply) == {"path": "/v2/models/trial.experiment/infer", **request}
    with roost.Client(running_cluster.scheduler.address, gateway=gateway) as client:
        with pytest.raises(roost.NotFound, match="answered 404: no absent"):
            client.infer("absent", [[1]])
        with pytest.raises(roost.InvalidRequest):
            client.infer("../repository/index?", [[1]])


def test_the_default_gateway_is_used_only_beside_the_default_scheduler(cluster, gateway, monkeypatch):
    cluster.client.apply(cluster.model("big", memory="9Gi"))
    monkeypatch.setattr("roost.inference.DEFAULT_GATEWAY", gateway)
    with pytest.raises(roost.Unavailable, match="model/big is not serving: it is ScheduleFailed"):
        cluster.client.infer("big", [[1]])

    monkeypatch.setattr("roost.inference.DEFAULT_SCHEDULER", cluster.scheduler.address)
    assert cluster.client.infer("big", [[1]])["path"] == "/v2/models/big/infer"

    monkeypatch.setattr("roost.inference.DEFAULT_GATEWAY", f"127.0.0.1:{free_port()}")
    with pytest.raises(roost.Unavailable, match="model/big is not serving"):
        cluster.client.infer("big", [[1]])


@pytest.mark.slow
def test_with_no_gateway_a_real_replica_answers_and_a_failed_update_ends_the_wait(cluster, tmp_path):
    good = python_model(tmp_path / "good")
    corrupt_model(tmp_path / "corrupt")
    with AgentProcess(cluster.scheduler, tmp_path / "agent", server="real").connected():
        cluster.deploy("sum", storageUri=str(good.folder), requirements=["python"], server="real")

        (tmp_path / "m.json").write_text(json.dumps(cluster.model("sum", storageUri="corrupt", server="real")))
        assert "model/sum is ModelFailed" in cluster.fails("apply", "-f", tmp_path / "m.json", "--wait")

        reply = json.loads(cluster.ok("infer", "sum", json.dumps(ROWS)))
        assert reply["outputs"][0]["data"] == pytest.approx(good.expected)
        with pytest.raises(roost.InferenceError, match="replica real/0"):
            cluster.client.infer("sum", {"inputs": 7})
