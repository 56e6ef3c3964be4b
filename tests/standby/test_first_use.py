"""When a store that was just made or restored may give its table to a gateway."""

import time

from tests.gateway.rig import Core, Gateway
from tests.support.waiting import PATIENCE


async def test_a_gateway_with_no_routes_to_lose_is_served_at_once(tmp_path):
    async with Core() as core:
        core.gateways.reset(0, {}, trusted_from=time.monotonic() + 10 * PATIENCE)
        async with Gateway(core, tmp_path) as gateway:
            assert (await gateway.rest("unknown")).status == 404
