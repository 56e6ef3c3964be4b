"""Artifacts on a web server. Looking is a GET that may go unread, because a signed link allows no HEAD."""

import asyncio
import contextlib
import string
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

import aiohttp
from yarl import URL

from roost_agent.artifacts.destination import CHUNK_BYTES, Destination
from roost_agent.artifacts.offers import Offer

_TICK_SECONDS = 2  # Last-Modified is in whole seconds, and many servers make their ETag from it.
_ONE_READ_BYTES = 32 * 2**10  # A server reads this much of a file at once.


@contextlib.contextmanager
def offer(uri: str) -> Iterator[Offer]:
    name = PurePosixPath(unquote(urlsplit(uri).path)).name or "model"
    with asyncio.Runner() as runner:
        resources = contextlib.AsyncExitStack()
        try:
            response = runner.run(_get(uri, resources))
            headers, size = response.headers, response.content_length
            tag, modified = headers.get("ETag", "W/"), headers.get("Last-Modified")
            is_fresh, is_small = _is_fresh(headers), size is not None and size <= _ONE_READ_BYTES
            is_described = bool(modified) or not tag.startswith("W/")
            yield Offer(
                (tag, modified, size),
                lambda destination: runner.run(_save(response, name, destination)),
                telling=is_described and not (is_fresh and is_small),
                unsettled=_TICK_SECONDS if is_fresh and not is_small else 0,
                indivisible=is_small or not is_described,  # With nothing to compare, the one response must be trusted.
            )
        finally:
            runner.run(resources.aclose())


async def _get(uri: str, resources: contextlib.AsyncExitStack) -> aiohttp.ClientResponse:
    # aiohttp would otherwise rewrite a signed query, and give up on any download after five minutes.
    url, patience = URL(quote(uri, safe=string.punctuation), encoded=True), aiohttp.ClientTimeout(sock_connect=30)
    session = await resources.enter_async_context(aiohttp.ClientSession(timeout=patience, trust_env=True))
    response = await resources.enter_async_context(session.get(url))
    if response.status == HTTPStatus.NOT_FOUND:
        raise FileNotFoundError
    response.raise_for_status()
    return response


async def _save(response: aiohttp.ClientResponse, name: str, destination: Destination) -> Path:
    destination.reserve(response.content_length or 0)
    path = destination.path(name)
    with path.open("wb") as file:
        async for chunk in response.content.iter_chunked(CHUNK_BYTES):
            file.write(chunk)
            destination.progress()
    return path


def _is_fresh(headers: Mapping[str, str]) -> bool:
    try:
        age = parsedate_to_datetime(headers["Date"]) - parsedate_to_datetime(headers["Last-Modified"])
    except (KeyError, ValueError, TypeError):
        return "Last-Modified" in headers
    return age.total_seconds() < _TICK_SECONDS
