"""`roost demo`: a tour of a throw-away cluster. Each thing that it claims, it checks."""

import contextlib
import json
import os
import tempfile
import time
from pathlib import Path

import psutil

from roost.local.cluster import ANY_PORT, SERVER, Cluster, Settings, running
from roost.local.stage import Stage
from roost.statuses import ModelState
from roost_common.errors import RoostError

_EXIT_SECONDS = 10

_SPECIES = ("setosa", "versicolor", "virginica")
_TRAINING = """\
import joblib
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

features, species = load_iris(return_X_y=True)
model = LogisticRegression(max_iter=500).fit(features, species)
joblib.dump(model, "model.joblib")
print(f"Saved model.joblib, which fits {model.score(features, species):.0%} of {len(species)} flowers.")
"""
_MANIFEST = """\
apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata: {{name: {name}}}
spec: {{storageUri: model.joblib, requirements: [sklearn], memory: {memory}}}
"""


def run() -> None:
    with tempfile.TemporaryDirectory(prefix="roost-demo-") as name:
        folder = Path(name)
        stage = Stage(folder)
        stage.step("Start a scheduler, a gateway and two agents, each with an MLServer")
        stage.prompt("roost up")
        with running(Settings(folder / "state", ANY_PORT, ANY_PORT), stage.say) as cluster:
            tour = _Tour(cluster, stage, folder)
            tour.give()
    _require_ended(tour.processes)
    stage.conclude(f"The cluster has stopped, and none of its {len(tour.processes)} processes is left.")
    stage.step("Your turn")
    stage.say("`roost up` starts a cluster like this one that keeps its state.")


class _Tour:
    def __init__(self, cluster: Cluster, stage: Stage, folder: Path) -> None:
        self._cluster, self._client, self._stage, self._folder = cluster, cluster.client, stage, folder
        self.processes: set[psutil.Process] = set()

    def give(self) -> None:
        self._roost("get servers")
        self._deploy()
        self._stage.step("Ask for a prediction, through the gateway")
        self._fail_over(self._predict())
        self._explain()
        self._delete()
        self._note_processes()

    def _deploy(self) -> None:
        self._stage.step("Train a scikit-learn model with the server's own libraries, and deploy it")
        (self._folder / "train.py").write_text(_TRAINING)
        training = [str(self._cluster.mlserver_python), "-Es", "train.py"]
        self._stage.say(self._stage.run("$(roost mlserver --install) train.py", training, self._cluster.environment))
        self._write_manifest("iris", "100Mi")
        self._stage.prompt("cat iris.yaml")
        self._stage.say((self._folder / "iris.yaml").read_text())
        self._roost("apply -f iris.yaml --wait")

    def _predict(self) -> str:
        reply = self._stage.roost("infer iris '[[5.1, 3.5, 1.4, 0.2]]'", self._cluster.environment)
        (answer,) = json.loads(reply)["outputs"][0]["data"]
        self._stage.conclude(f"The prediction is {answer}: {_SPECIES[answer]}.")
        return _SPECIES[answer]

    def _fail_over(self, prediction: str) -> None:
        (holder,) = self._holders()
        agent = self._cluster.agents[holder]
        self._stage.step(f"Kill {SERVER}/{holder}, the replica that holds the model")
        self._stage.prompt(f"kill -9 {agent.process.pid}")
        self._note_processes()
        killed = time.monotonic()
        with self._cluster.without(agent):
            self._cluster.until(lambda: self._holders() - {holder}, "the model to move")
            took, (heir,) = time.monotonic() - killed, self._holders()
            self._stage.conclude(f"{took:.1f} s later, the model is available on {SERVER}/{heir}.")
            if self._predict() != prediction:
                raise RoostError("the model answers differently after the failover")
        self._stage.say(f"Starting {SERVER}/{holder} again, as `roost up` would...")
        self._cluster.until(self._cluster.has_every_replica, "the replica to come back")

    def _explain(self) -> None:
        self._stage.step("Ask for a model that no replica has room for, and read why it waits")
        self._write_manifest("giant", "500Ti")
        self._roost("apply -f giant.yaml")
        self._cluster.until(lambda: self._client.model("giant").state is ModelState.SCHEDULE_FAILED, "a refusal")
        self._roost("explain model giant")

    def _delete(self) -> None:
        self._stage.step("Delete both, and check that nothing is left behind")
        if not self._artifacts():
            raise RoostError("the model serves, but its artifact is in no agent's folder")
        self._roost("delete model iris giant --wait")
        self._cluster.until(lambda: not (self._client.models() or self._artifacts()), "the artifacts to be removed")
        self._stage.conclude("No model is left, and no artifact in either agent's folder.")

    def _roost(self, command: str) -> None:
        self._stage.say(self._stage.roost(command, self._cluster.environment))

    def _write_manifest(self, name: str, memory: str) -> None:
        (self._folder / f"{name}.yaml").write_text(_MANIFEST.format(name=name, memory=memory))

    def _holders(self) -> set[int]:
        model = self._client.model("iris")
        copies = model.versions[0].copies if model.state is ModelState.AVAILABLE else ()
        return {copy.replica for copy in copies if copy.state == "Available"}

    def _artifacts(self) -> list[Path]:
        # A walk that skips the folders which vanish under it.
        walk = os.walk(self._cluster.settings.state_dir)
        return [Path(folder) for folder, _, files in walk if "model.joblib" in files]

    def _note_processes(self) -> None:
        self.processes.update(psutil.Process().children(recursive=True))


def _require_ended(processes: set[psutil.Process]) -> None:
    deadline = time.monotonic() + _EXIT_SECONDS
    while left := sorted(process.pid for process in processes if _is_alive(process)):
        if time.monotonic() > deadline:
            raise RoostError(f"processes were left behind: {', '.join(map(str, left))}")
        time.sleep(0.05)


def _is_alive(process: psutil.Process) -> bool:
    """A process reads as a zombie once its first thread has ended, though others may run on."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    return False
