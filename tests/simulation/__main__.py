"""Runs many seeds, or replays one with its whole story."""

import argparse
import multiprocessing
import sys
from functools import partial

from tests.simulation.run import SimulationFailed, simulate


def attempt(seed, steps):
    try:
        simulate(seed, steps)
    except SimulationFailed as failure:
        return str(failure)
    return None


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seed", type=int, help="replay this one")
    parser.add_argument("--seeds", type=int, default=10_000, help="how many to run")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--steps", type=int, default=1000, help="for each seed, before the faults stop")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    if options.seed is not None:
        simulate(options.seed, options.steps, story_lines=300)
        print(f"seed {options.seed} breaks nothing")
        return 0

    seeds = range(options.first, options.first + options.seeds)
    failures = 0
    with multiprocessing.Pool(options.processes) as pool:
        for failure in filter(None, pool.imap(partial(attempt, steps=options.steps), seeds, chunksize=10)):
            failures += 1
            print(failure if failures == 1 else failure.splitlines()[0], flush=True)
    print(f"{len(seeds) * options.steps:,} steps over {len(seeds):,} seeds: {failures} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
