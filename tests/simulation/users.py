"""Users, who ask for things at random and remember what they were promised."""

from msgspec.structs import replace

from roost_scheduler.core import definitions as d
from roost_scheduler.core.events import Admit, Apply, Delete, Finding, Refresh, Rollback, Scale, Suspend, Wake

MIB = 2**20


def artifact_of(spec):
    """Its true size, and whether it is corrupt."""
    return spec.content[0] * MIB, spec.content[1] == 0


class Users:
    def __init__(self, world):
        self.world, self.random = world, world.random
        self.models = [f"m{each}" for each in range(self.random.randint(1, 6))]
        self.jobs = [f"j{each}" for each in range(self.random.choice([0, 0, 1, 3]))]
        # Each world leaves some features out, so that the others get to go deep.
        self.features = {
            each for each in ("scaling", "priority", "canary", "gpus", "zones", "retraining") if self._chance(0.5)
        }
        self.promised = {}  # The models that must exist: each one's version, and its definition if that is known.
        self.highest = {}
        self.retrainings = dict.fromkeys(self.models, 0)

    def apply_model(self):
        name = self.random.choice(self.models)
        _, known = self.promised.get(name, (0, None))
        spec = known.spec if known and self._chance(0.4) else self._spec()
        definition = d.ModelDefinition(name, spec, self._deployment())
        self.world.submit(Apply((definition,)), then=lambda results: self._promise(results, definition))

    def scale(self):
        self.world.submit(Scale(self.random.choice(self.models), self.random.randint(0, 3)), then=self._promise)

    def roll_back(self):
        self.world.submit(Rollback(self.random.choice(self.models)), then=self._promise)

    def content_at(self, name):
        return d.Content(f"{name}, training {self.retrainings[name]}")

    def retrain(self):
        """The source is overwritten, and sometimes Roost is told."""
        if "retraining" in self.features:
            self.retrainings[name := self.random.choice(self.models)] += 1
            if name in self.world.state.models and self._chance(0.5):
                finding = Finding(name, self.world.state.models[name].newest.number, self.content_at(name))
                self.world.submit(Refresh((finding,)), then=self._promise_if_there)

    def wake(self):
        self.world.submit(Wake(self.random.choice(self.models)))

    def delete_model(self, name=None):
        name = name or self.random.choice(self.models)
        self.world.submit(Delete(((d.Kind.MODEL, name),)), then=lambda _: self.promised.pop(name, None))

    def admit(self):
        replica = self.random.choice(self.world.agents).id
        admission = self.random.choice([*d.Admission, d.Admission.OPEN, d.Admission.OPEN])
        self.world.submit(Admit(replica.server, None if self._chance(0.3) else replica.ordinal, admission))

    def experiment(self):
        name = self.random.choice(["e0", "e1"])
        if self._chance(0.3):
            self.world.submit(Delete(((d.Kind.EXPERIMENT, name),)))
            return
        *candidates, mirror = self.random.sample([*self.models, "absent", "missing"], 3)
        shares = tuple(d.Share(each, 50) for each in candidates)
        default = candidates[0] if self._chance(0.5) else ""
        self.world.submit(Apply((d.ExperimentDefinition(name, shares, default, d.Share(mirror, 10)),)))

    def job(self):
        if not self.jobs:
            return
        name, roll = self.random.choice(self.jobs), self.random.random()
        if roll < 0.5:
            self.world.submit(Apply((self._job(name),), rerun=self._chance(0.3)))
        elif roll < 0.8:
            self.world.submit(Suspend(name, self._chance(0.4)))
        else:
            self.world.submit(Delete(((d.Kind.JOB, name),)))

    def _promise(self, results, definition=None):
        [(_, name, _, version, _)] = results
        is_new_life = name not in self.promised
        assert version >= self.highest.get(name, 0) + is_new_life, f"{name} went back to version {version}"
        self.promised[name], self.highest[name] = (version, definition), version

    def _promise_if_there(self, results):
        if results[0].name in self.promised:
            self._promise(results)

    def _spec(self):
        choice = self.random.choice
        size = choice([2, 5, 10, 20, 25])
        uses_gpus = "gpus" in self.features and self._chance(0.3)
        return d.Spec(
            content=bytes([size, self.random.randint(0, 7)]),
            requirements=choice([("sklearn",)] * 6 + [("onnx",)]),
            memory=choice([0, 2 * size, 2 * size, 30, 70]) * MIB,
            server=choice([""] * 8 + ["pool", "other"]),
            gpus=choice([0, 1, 2]) if uses_gpus else 0,
            gpu_memory=choice([0, 15, 30]) * MIB if uses_gpus else 0,
            selector=(("zone", "b"),) if "zones" in self.features and self._chance(0.2) else (),
        )

    def _deployment(self):
        replicas = self.random.choice([0, 1, 1, 1, 1, 2, 2, 3])
        deployment = d.Deployment(replicas, self.random.choice([0, self.random.randint(0, replicas)]))
        options = {
            "scaling": {"autoscaling": d.Autoscaling(2, 20), "max_replicas": 3},
            "priority": self.random.choice([{"priority": 1}, {"priority": 2}, {"priority": -1}, {"recreate": True}]),
            "canary": {"canary": d.Canary((10, 50), 2, 10), "recreate": False},
            "zones": {"spread_by": "zone"},
        }
        for feature, fields in options.items():
            if feature in self.features and self._chance(0.5):
                deployment = replace(deployment, **fields)
        return deployment

    def _job(self, name):
        choice = self.random.choice
        gpus = int("gpus" in self.features and self._chance(0.2))
        crew = d.WorkerGroup("crew", choice([1, 2, 3]), choice([5, 30]) * MIB, choice([500, 3000]), 5, gpus=gpus)
        crew = replace(crew, restart_policy=choice([*d.RestartPolicy, d.RestartPolicy.ON_FAILURE]))
        kind = choice(["plain", "led", "elastic"])
        return d.JobDefinition(
            name,
            (replace(crew, name="leader", count=1, leader=True), crew) if kind == "led" else (crew,),
            backoff_limit=choice([0, 2]),
            elastic=d.Elastic(1, 4, 2) if kind == "elastic" else None,
            deadline_seconds=choice([None, None, 60]),
            ttl_seconds=choice([None, 0, 20]),
            priority=choice([0, 1, 2]) if "priority" in self.features else 0,
            cleanup=choice(list(d.Cleanup)),
        )

    def _chance(self, probability):
        return self.random.random() < probability
