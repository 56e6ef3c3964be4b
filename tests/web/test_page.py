"""The page in a real Chromium."""

import asyncio
import re

import httpx
import pytest
from aiohttp import web
from playwright.async_api import expect

import roost
from tests.api.cluster import model
from tests.support.agents import AgentProcess
from tests.support.jobs import job, python
from tests.support.processes import RoostProcess, free_port, listens
from tests.support.scripted import GIB, MIB
from tests.support.waiting import PATIENCE, eventually
from tests.web.rig import PLAIN_HTTP, WebCluster, WebScheduler, browser_page

pytestmark = pytest.mark.programs
expect.set_options(timeout=PATIENCE * 1000)

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>\x1b[31m\u202e"
MARKUP_AS_TEXT = r"<img src=x onerror=alert(1)><b>bold</b>\x1b[31m\u202e"


@pytest.fixture
async def page():
    """It must raise no error, break none of its policy, and ask nobody but the scheduler."""
    faults, urls = [], []
    async with browser_page() as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert not faults
    assert all(url.startswith("http://127.0.0.1:") and "token" not in url.partition("#")[0] for url in urls)


async def test_a_model_appears_fails_over_waits_and_goes(cluster, page):
    def piece_on(agent):
        return page.locator(f'[data-replica="{agent.server}/{agent.replica}"] .piece', has_text="iris")

    first = await cluster.connect(0)
    viewer = await cluster.new_token("wall-screen", "viewer")
    await page.goto(f"{cluster.scheduler.url}/#token={viewer}")
    await expect(page.locator("#waiting")).to_have_text("Nothing is waiting.")
    assert viewer not in page.url

    await cluster.apply(model("iris", memoryBytes=600 * MIB))
    await expect(piece_on(first)).to_be_visible()
    await expect(page.locator("#models")).to_contain_text("Available")
    bar = await piece_on(first).locator("..").bounding_box()
    assert (await piece_on(first).bounding_box())["width"] / bar["width"] == pytest.approx(600 / 1024, abs=0.01)

    second = await cluster.connect(1)
    await cluster.disconnect(first)
    await expect(piece_on(second)).to_be_visible()
    await expect(piece_on(first)).to_have_count(0)

    await cluster.apply(model("wine", memoryBytes=GIB))
    await expect(page.locator("#waiting")).to_contain_text("lacks memory (need 1 GiB, most free 424 MiB)")
    await expect(page).to_have_title("1 waiting · Roost")

    await cluster.apply(model("wren", memoryBytes=MIB))
    await expect(page.locator(".captions a")).to_have_text(["wren"])
    await expect(page.locator(".captions a")).to_be_in_viewport(ratio=1)

    await cluster.delete("iris", "wine", "wren")
    await expect(page.locator("#models")).to_contain_text("No models yet")
    await expect(page.locator(".piece")).to_have_count(0)


async def test_the_keyboard_finds_a_model_whose_error_stays_text(cluster, page):
    agent = await cluster.connect(fields={"labels": {"zone": '"><b>bold</b>'}})
    agent.failures["/broken"] = MARKUP
    await cluster.apply(model("broken", "/broken"), *(model(f"fine-{each}") for each in range(30)))
    await page.goto(cluster.scheduler.link)
    await expect(page.locator("#waiting")).to_contain_text(MARKUP_AS_TEXT)
    await expect(page.locator("#view img, #view b:text('bold')")).to_have_count(0)

    await page.get_by_label("Next models").press("Enter")
    await expect(page.locator("#models")).to_contain_text("26\u201331 of 31")
    await page.keyboard.press("/")
    await page.keyboard.type("brok")
    await expect(page.locator("#models tbody tr")).to_have_count(1)
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    for part in (".why", "#copies", "#events"):
        await expect(page.locator(part)).to_contain_text(MARKUP_AS_TEXT)
    await expect(page.locator("#explanation")).to_contain_text(cluster.pool)
    await expect(page.locator("#view img, #view b:text('bold')")).to_have_count(0)

    await page.keyboard.press("Escape")
    await expect(page.locator("#models")).to_contain_text("of 31")
    light = await page.evaluate("getComputedStyle(document.body).backgroundColor")
    await page.get_by_label("Switch between dark and light").press("Enter")
    await expect(page.locator("body")).not_to_have_css("background-color", light)


async def test_the_page_needs_a_token_says_when_it_is_cut_off_and_recovers(tmp_path, page):
    with WebScheduler(tmp_path) as scheduler:
        cluster = WebCluster(scheduler)
        await cluster.apply(model("iris"))
        await page.goto(scheduler.url)
        await page.get_by_label("Token").fill("wrong")
        await page.keyboard.press("Enter")
        await expect(page.locator("#notice")).to_contain_text("The scheduler refused")
        await expect(page.locator("#view")).to_be_empty()
        await page.get_by_label("Token").fill(scheduler.token)
        await page.keyboard.press("Enter")
        await expect(page.locator("#models")).to_contain_text("iris")

        scheduler.kill()
        await expect(page.locator("#notice")).to_contain_text("Lost the scheduler")
        await cluster.start()
        await cluster.apply(model("wine"))
        await expect(page.locator("#models")).to_contain_text(re.compile("iris.*wine"))
        await expect(page.locator("#notice")).to_be_empty()
        await cluster.close()
        cluster.stop()
    assert scheduler.token not in scheduler.output
    assert "Traceback" not in scheduler.output


async def test_a_job_shows_its_workers_and_their_logs_as_text(cluster, page, tmp_path):
    scheduler, flags = cluster.scheduler, ("--backend", "none", "--run-jobs", "--cpus", 2, "--memory", "1Gi")
    talk = python("import sys, time; print(sys.argv[1], flush=True); time.sleep(60)", MARKUP)
    with (
        AgentProcess(scheduler, tmp_path, *flags) as agent,
        roost.Client(scheduler.address, state_dir=scheduler.state_dir) as client,
    ):
        await asyncio.to_thread(agent.connected)
        client.apply(job("train", talk, workers=2), job("vast", talk, workers=100))
        await page.goto(scheduler.link)
        await expect(page.locator("#waiting")).to_contain_text("it can never fit")
        assert (await cluster.scrape())("roost_waiting", kind="job") == 1
        await page.locator(".piece", has_text="train").first.click()
        await expect(page.locator("#workers tbody tr", has_text="Running")).to_have_count(2)
        await expect(page.locator("#logs pre div", has_text=MARKUP_AS_TEXT)).to_have_count(2)
        for name in ("vast", "train"):
            client.delete("job", name)
        await expect(page.locator("#view")).to_contain_text("There is no job of this name")


async def test_requests_through_the_gateway_are_plotted(cluster, page, tmp_path):
    async def answer(_):
        return web.json_response({})

    server_port, gateway_port = free_port(), free_port()
    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", server_port).start()
    await cluster.connect(fields={"host": "127.0.0.1", "http_port": server_port, "grpc_port": server_port})
    listen, env = f"127.0.0.1:{gateway_port}", cluster.scheduler.client_env
    with RoostProcess("gateway", "--listen", listen, log=tmp_path / "gateway.log", env=env):
        await eventually(lambda: listens(gateway_port), "the gateway listens")
        await cluster.serve(model("iris"))
        await page.goto(cluster.scheduler.link)
        await page.locator("#models a.name").click()
        async with httpx.AsyncClient(**PLAIN_HTTP) as http:

            async def is_plotted():
                await http.post(f"http://{listen}/v2/models/iris/infer", json={})
                return await page.get_by_role("img", name="Requests a second").locator("path").count()

            await eventually(is_plotted, "the requests are plotted")
        assert (await cluster.scrape())("roost_requests_total") > 0
        await cluster.delete("iris")
        await cluster.reaches("iris", "ModelTerminated")
    await runner.cleanup()
