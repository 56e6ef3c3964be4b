import json
import random
import subprocess
import time

import pytest

from roost_agent.backends.mlserver.environment import mlserver_python
from tests.placement.rig import MIB, Cluster, model, sleepy
from tests.support.models import ROWS
from tests.support.waiting import until

MODELS, ROOM = 500, 50

# Each model is fitted to other targets, so an answer from the wrong one shows.
TRAINING = """
import json, os, sys
import joblib
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge

features, species = load_iris(return_X_y=True)
expected = {}
for number in range(int(sys.argv[1])):
    name, fitted = f"paged-{number}", Ridge().fit(features, species + number)
    os.mkdir(name)
    joblib.dump(fitted, f"{name}/model.joblib")
    expected[name] = fitted.predict(json.loads(sys.argv[2])).tolist()
print(json.dumps(expected))
"""


@pytest.mark.slow
def test_five_hundred_models_serve_from_room_for_fifty(tmp_path):
    (store := tmp_path / "store").mkdir()
    command = [mlserver_python(), "-c", TRAINING, str(MODELS), json.dumps(ROWS)]
    expected = json.loads(subprocess.check_output(command, cwd=store))
    skewed = random.Random(5)
    names = [*expected, *skewed.choices(list(expected), [1 / rank for rank in range(1, MODELS + 1)], k=2500)]
    skewed.shuffle(names)

    with Cluster(tmp_path, *[["--memory", ROOM // 2 * MIB]] * 2) as cluster:
        cluster.apply(*(model(name, store / name, "sklearn", sleepy(600), memoryBytes=MIB) for name in expected))
        until(lambda: cluster.ask("paged-499").status_code != 404, "the gateway knows the models")
        start = time.monotonic()
        replies = cluster.ask_all(names, at_once=16)
        loads = sum(len(agent.events("loaded")) for agent in cluster.agents)
        print(f"{len(names)} requests took {time.monotonic() - start:.1f} s, and {loads} loads")

        assert [(name, *reply) for name, reply in zip(names, replies, strict=True) if reply[0] != 200] == []
        for name, (_, body) in zip(names, replies, strict=True):
            assert body["outputs"][0]["data"] == pytest.approx(expected[name])
        assert sum(version.state.availableReplicas for version in cluster.scheduler.statuses().values()) <= ROOM
        cluster.clear()
