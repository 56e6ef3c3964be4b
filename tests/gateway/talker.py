"""A small replica that speaks OpenAI's API, and reads a body as llama.cpp does: the last of a repeated key wins."""

import asyncio
import json

from aiohttp import web

from tests.gateway.rig import Replica


class Talker(Replica):
    """A reply that streams is whatever the test puts in `chunks`, up to a None."""

    def __init__(self):
        super().__init__()
        self.requests, self.chunks = [], asyncio.Queue()

    async def _over_rest(self, request):
        body = json.loads(await request.content.read())
        self.calls.append((request.raw_path, body["model"]))
        self.requests.append((request.headers, body))
        if not body.get("stream"):
            return web.Response(body=compact({"model": body["model"]}), content_type="application/json")
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        self.holding += 1
        self._transport = request.transport
        try:
            while chunk := await self.chunks.get():
                await response.write(chunk)
        finally:
            self.holding -= 1
        return response

    def say(self, word):
        choice = {"index": 0, "delta": {"content": word}}
        self.chunks.put_nowait(b"data: %s\n\n" % compact({"model": self.names[-1], "choices": [choice]}))

    def crash(self):
        self._transport.abort()

    def finish(self):
        self.chunks.put_nowait(None)


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode()
