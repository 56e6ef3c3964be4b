"""What each command and client call costs, small and large: `python -m benchmarks.cli [RUNS [SIZE...]]`.

A real scheduler has 20 agents that answer at once. They run no jobs, so jobs stay pending. Each figure is of a whole
process, start-up included.
"""

import asyncio
import random
import shlex
import sys
import tempfile
from pathlib import Path

from benchmarks.rig import Scheduler, link_agent
from benchmarks.startup import cost_of, keeping_bytecode
from benchmarks.table import print_table
from tests.support.processes import ROOST

REPLICAS = 20
# In order: each leaves the cluster as the next needs it. One that starts with `client.` is a Python call.
STEPS = """
apply -f models.yaml --dry-run
apply -f models.yaml --wait
apply -f models.yaml
apply -f folder
get models
get models -o wide
get models -o json
get models -o yaml
get models -l team=a
get model m-0
status
events
explain model m-0
explain server pool
client.models()
client.plan('models.yaml')
client.events()
next(each for each in client.watch('model'))
scale m-0 --replicas 2 --wait
drain pool/0
apply -f experiments.yaml --wait
get experiments
delete -f experiments.yaml
apply -f jobs.yaml
get jobs
delete -f jobs.yaml --wait
apply -f half.yaml --prune -l team
delete -f models.yaml --wait
client.apply_and_wait('models.yaml')
client.delete_manifests('models.yaml')
""".strip().splitlines()


def document(kind, name, spec, api="mlops.seldon.io/v1alpha1", team="a"):
    head = f"---\napiVersion: {api}\nkind: {kind}\nmetadata:\n  name: {name}\n  labels: {{team: {team}}}\nspec:\n"
    return head + "".join(f"  {key}: {value}\n" for key, value in spec.items())


def write_manifests(folder, size):
    draw = random.Random(size)

    def model(index):
        spec = {"storageUri": f"s3://models/{index}", "requirements": "[sklearn]", "memory": f"{draw.randint(1, 99)}Mi"}
        return document("Model", f"m-{index}", spec, team=draw.choice("abcd"))

    def experiment(index):
        candidates = [{"name": f"m-{each}", "weight": draw.randint(1, 9)} for each in draw.sample(range(size), 2)]
        return document("Experiment", f"e-{index}", {"candidates": candidates})

    models = list(map(model, range(size)))
    jobs = (document("Job", f"j-{index}", {"command": "[python, train.py]"}, "roost/v1") for index in range(size))
    files = {"models": models, "half": models[: size // 2], "experiments": map(experiment, range(size)), "jobs": jobs}
    (folder / "folder").mkdir()
    for name, documents in (files | {f"folder/{index}": [text] for index, text in enumerate(models)}).items():
        (folder / f"{name}.yaml").write_text("".join(documents))


def command(step):
    if "client." in step:
        return [sys.executable, "-c", f"import roost; client = roost.Client(); {step}"]
    return [ROOST, *shlex.split(step)]


async def one_run(folder, env):
    tables = {}
    async with Scheduler() as scheduler:
        for index in range(REPLICAS):
            scheduler.spawn(link_agent(scheduler, index, 2**40))
        await scheduler.has_replicas(REPLICAS)
        for step in STEPS:
            before = scheduler.cpu_seconds
            cost = await asyncio.to_thread(cost_of, command(step), env | {"ROOST_SCHEDULER": scheduler.address}, folder)
            figures = {
                "Seconds": cost.seconds,
                "CPU seconds": cost.cpu_seconds,
                "The scheduler's CPU seconds": scheduler.cpu_seconds - before,
                "Peak MiB, never less than this benchmark's own": cost.memory_mib,
            }
            for title, figure in figures.items():
                tables.setdefault(title, {})[step] = figure
    return tables


def main(runs=3, *sizes):
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        env = keeping_bytecode(scratch) | {"ROOST_STATE_DIR": scratch}
        for size in sizes or (10, 1000, 10_000):
            (folder := Path(scratch, str(size))).mkdir()
            write_manifests(folder, size)
            if not results:
                asyncio.run(one_run(folder, env))  # Compiles.
            results[f"{size:,} objects"] = [asyncio.run(one_run(folder, env)) for _ in range(runs)]
    for title in next(iter(results.values()))[0]:
        print(title)
        print_table({size: [run[title] for run in each] for size, each in results.items()})


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
