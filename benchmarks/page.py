"""What an open page and a scrape each second cost a large rollout: `python -m benchmarks.page`.

Runs alternate between a scheduler with no web port and one that a real Chromium and a scraper are watching.
The agents answer at once, so the scheduler is all that the rollout waits for.
"""

import argparse
import asyncio

import httpx
import uvloop

from benchmarks.rig import MIB, ROOST_COMMAND, Scheduler, link_agent, model
from benchmarks.scale import Run
from benchmarks.table import print_table
from tests.support.processes import free_port
from tests.web.rig import PLAIN_HTTP, browser_page

REPLICAS = 10
SETTLE_SECONDS = 1


async def scrape(url):
    async with httpx.AsyncClient(**PLAIN_HTTP) as http:
        while True:
            (await http.get(f"{url}/metrics")).raise_for_status()
            await asyncio.sleep(1)


async def rollout(models, page):
    address = f"127.0.0.1:{free_port()}"
    async with Scheduler(f"{ROOST_COMMAND} --web {address}" if page else ROOST_COMMAND) as scheduler:
        for index in range(REPLICAS):
            scheduler.spawn(link_agent(scheduler, index, 2 * MIB * models // REPLICAS))
        await scheduler.has_replicas(REPLICAS)
        run, definitions = Run(scheduler), [model(f"model-{each}") for each in range(models)]
        if page:
            await page.goto(f"http://{address}")
            await page.get_by_text("Nothing is waiting").wait_for()
            scraping = scheduler.spawn(scrape(f"http://{address}"))
        await asyncio.sleep(SETTLE_SECONDS)
        cpu_before = scheduler.cpu_seconds
        figures = {"rollout, s": await run.apply(definitions)}
        figures["scheduler's CPU, s"] = scheduler.cpu_seconds - cpu_before
        if page:
            await page.get_by_text(f"{models:,} available").wait_for()
            assert not scraping.done()
            await page.goto("about:blank")
        return figures | {"scheduler's memory, MiB": scheduler.memory_mib}


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=9)
    options = parser.parse_args()
    watched, alone = [], []
    async with browser_page() as page:
        for _ in range(options.runs):
            watched.append(await rollout(options.models, page))
            alone.append(await rollout(options.models, None))
    print_table({"page and scrapes": watched, "no --web": alone}, ratio=True)


if __name__ == "__main__":
    uvloop.run(main())
