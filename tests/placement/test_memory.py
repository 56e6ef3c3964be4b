import gzip
import subprocess

import pytest

from roost_agent.backends.mlserver.environment import mlserver_python
from tests.placement.rig import MIB, model
from tests.support.models import python_model, trained
from tests.support.waiting import until

LEFT = {"side": "left"}
GROWS_A_SHARED_TABLE_ONCE = """
import sys

class Model:
    def __getstate__(self):
        return 1

    def __setstate__(self, state):
        sys.table = getattr(sys, "table", None) or bytearray(2**21)
"""


def booked(cluster, name):
    return cluster.scheduler.statuses()[name].bookedMemoryBytes / MIB


@pytest.mark.parametrize("kind", ["sklearn", "xgboost", "lightgbm"])
def test_the_first_small_model_of_a_kind_does_not_pay_for_its_library(cluster, kind):
    cluster.serve(model(kind, trained(kind).uri, kind, memoryBytes=MIB, selector=LEFT))
    [measured] = [entry["memory"] for entry in cluster.agents[0].events("loaded") if entry["copy"] == f"{kind}_1"]
    assert 0 < measured < MIB
    assert booked(cluster, kind) == 1


def test_what_the_server_happens_to_keep_during_a_small_models_load_is_not_charged_to_it(cluster, tmp_path):
    (tmp_path / "tables.py").write_text(GROWS_A_SHARED_TABLE_ONCE)
    pickling = "import joblib, tables; joblib.dump(tables.Model(), 'model.joblib')"
    subprocess.run([mlserver_python(), "-Bc", pickling], cwd=tmp_path, check=True)
    assert cluster.serve(model("unlucky", tmp_path, "sklearn", memoryBytes=MIB)).bookedMemoryBytes == MIB


def test_a_burst_of_models_that_state_no_memory_cannot_overbook(cluster, tmp_path):
    on_load = "import gzip; self.weights = gzip.open(f'{self.settings.parameters.uri}/weights').read()"
    (python_model(tmp_path, on_load=on_load).folder / "weights").write_bytes(gzip.compress(bytes(30 * MIB), 1))
    names = [f"burst-{number}" for number in range(10)]
    cluster.apply(*(model(name, tmp_path, selector=LEFT) for name in names))

    def settled():
        states = [cluster.scheduler.statuses()[name].state for name in names]
        serving = sum(state.availableReplicas for state in states)
        return serving >= 5 and serving + sum("memory" in state.reason for state in states) == len(names)

    # Five leave 50 MiB free, and one that has not been measured is booked at twice its 30.
    until(settled, "each model serves, or waits for memory")
    assert sum(map(cluster.loads, names)) == 5


HUNGRY = {
    "array": "self.weights = numpy.ones(40 * 2**17)",
    "objects": "self.weights = [bytes(479) for _ in range(40 * 2**11)]",
    "thread": "self.weights = await asyncio.to_thread(lambda: time.sleep(0.1) or numpy.ones(40 * 2**17))",
    "cycle": "helper.weights = numpy.ones(40 * 2**17); self.me = self; numpy.ones(60 * 2**17)",
}


def test_models_with_too_little_memory_are_each_booked_at_their_size_and_give_it_back(cluster, tmp_path):
    artifacts = {name: python_model(tmp_path / name, on_load=code) for name, code in HUNGRY.items()}
    server = cluster.agents[0].server_process()
    for round_ in ("first", "second"):
        names = {f"{round_}-{name}": artifact for name, artifact in artifacts.items()}
        cluster.serve(*(model(name, each.uri, memoryBytes=MIB, selector=LEFT) for name, each in names.items()))
        assert [booked(cluster, name) for name in names] == pytest.approx([40] * 4, abs=6)
        full = server.memory_info().rss
        cluster.clear()
        until(lambda full=full: server.memory_info().rss < full - 145 * MIB, "the server shrinks")
