"""A scheduler with its web port, and a real Chromium to look at it."""

import contextlib
import shutil

import httpx
from prometheus_client.parser import text_string_to_metric_families

from roost_proto import access_pb2, access_pb2_grpc
from tests.api.cluster import Cluster
from tests.support.processes import SchedulerProcess, free_port, listens
from tests.support.scripted import LinkAgent, with_token
from tests.support.waiting import PATIENCE, eventually, until

_QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def program(name):
    path = shutil.which(name)
    assert path, f"{name} is missing: `apt-get install chromium prometheus` has it"
    return path


class WebScheduler(SchedulerProcess):
    def __init__(self, folder, *flags, env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.web_port = free_port()
        self.url = f"http://127.0.0.1:{self.web_port}"
        super().__init__(folder, "--web", f"127.0.0.1:{self.web_port}", *flags, env=env)

    def start(self):
        super().start()
        until(lambda: listens(self.web_port), "the web port listens")

    @property
    def link(self):
        return f"{self.url}/#token={self.token}"


class Samples:
    """What one scrape said."""

    def __init__(self, text):
        self.all = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def __call__(self, name, **labels):
        return sum(each.value for each in self.all if each.name == name and labels.items() <= each.labels.items())

    def by(self, name, label):
        return {each.labels[label]: each.value for each in self.all if each.name == name and each.value}


class WebCluster(Cluster):
    def __init__(self, scheduler):
        super().__init__(scheduler)
        bearer = {"Authorization": f"Bearer {scheduler.token}"}
        self.http = httpx.AsyncClient(base_url=scheduler.url, headers=bearer, timeout=PATIENCE, **PLAIN_HTTP)

    async def close(self):
        await self.http.aclose()
        await super().close()

    @property
    def access(self):
        return with_token(access_pb2_grpc.AccessStub(self.channel), self.scheduler.token, timeout=PATIENCE)

    async def new_token(self, name, role, server=""):
        return (
            await self.access.CreateToken(access_pb2.CreateTokenRequest(name=name, role=role, server=server))
        ).secret

    async def view(self, path="overview", **query):
        return (await self.http.get(f"/api/{path}", params=query)).raise_for_status().json()

    async def scrape(self):
        return Samples((await self.http.get("/metrics")).raise_for_status().text)

    async def measures(self, name, label, expected):
        async def matches():
            return (await self.scrape()).by(name, label) == expected

        await eventually(matches, f"{name} is {expected}")


# There is no TLS here, and loading the certificates would take longer than most of these tests.
PLAIN_HTTP = {"trust_env": False, "verify": False}


class ProfiledAgent(LinkAgent):
    """Its hello has these fields too."""

    def __init__(self, *arguments, fields=None, **profile):
        super().__init__(*arguments, **profile)
        self.fields = fields or {}

    def hello(self):
        hello = super().hello()
        hello.MergeFrom(type(hello)(**self.fields))
        return hello


@contextlib.asynccontextmanager
async def browser_page(**options):
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"), args=_QUIET_CHROMIUM)
        page = await browser.new_page(**options)
        page.set_default_timeout(PATIENCE * 1000)
        yield page
        await browser.close()
