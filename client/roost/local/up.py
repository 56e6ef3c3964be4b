"""`roost up`: a cluster that keeps its state, until it is told to stop."""

import contextlib
import shlex
import time
from collections.abc import Callable
from typing import NoReturn
from urllib.parse import urlencode

from roost.local.cluster import SERVER, Cluster, Settings, running
from roost.statuses import ModelState, ModelStatus
from roost_common.addresses import DEFAULT_GATEWAY, DEFAULT_SCHEDULER
from roost_common.tokens import default_state_dir, find_token
from roost_common.words import count, size

Say = Callable[..., None]

_RELOAD_SECONDS = 30
_CHECK_SECONDS = 0.2


def run(settings: Settings, say: Say) -> None:
    with contextlib.suppress(KeyboardInterrupt), running(settings, say) as cluster:
        _await_stored_models(cluster, say)
        say(*_welcome(cluster))
        _supervise(cluster, say)
    say("Roost has stopped.")


def _await_stored_models(cluster: Cluster, say: Say) -> None:
    """So that what served before the last stop answers as soon as the welcome is shown."""

    def loading() -> int:
        return sum(map(_is_loading, cluster.client.models()))

    if not (left := loading()):
        return
    say(f"Loading {count(left, 'stored model')}...")
    deadline = time.monotonic() + _RELOAD_SECONDS
    while left and time.monotonic() < deadline:
        time.sleep(_CHECK_SECONDS)
        left = loading()
    if left:
        say(f"Still loading {count(left, 'model')}: `roost get models` shows how far each has got.")


def _is_loading(model: ModelStatus) -> bool:
    """A canary is progressing too, but an older version serves meanwhile."""
    return model.state is ModelState.PROGRESSING and all(v.state is not ModelState.AVAILABLE for v in model.versions)


def _welcome(cluster: Cluster) -> list[str]:
    share, gpus = cluster.shares[0], sum(len(share.gpus) for share in cluster.shares)
    room = f"{size(share.memory)} and {share.millicpus / 1000:g} CPU each"
    if gpus:
        room += f", and {count(gpus, 'GPU')} between them"
    login = {"token": find_token(cluster.settings.token, cluster.settings.state_dir)}
    return [
        "",
        "Roost is up. Ctrl-C stops it, and keeps its models for next time.",
        "",
        f"  scheduler  {cluster.scheduler}",
        f"  gateway    http://{cluster.gateway}",
        f"  web page   http://{cluster.web}/#{urlencode(login)}",
        f"  server     {SERVER}: {count(len(cluster.agents), 'replica')} with {room}",
        "  jobs       run as you, on this machine, which stands in for every image",
        f"  logs       {cluster.logs}",
        "",
        "Next, in another terminal:",
        "",
        *(f"  {line}" for line in _exports(cluster)),
        "  roost status",
        "  roost apply -f MANIFEST --wait",
        "  roost infer MODEL '[[5.1, 3.5, 1.4, 0.2]]'",
        "",
    ]


def _exports(cluster: Cluster) -> list[str]:
    """Only what differs from the defaults. The default gateway is assumed only beside the default scheduler."""
    variables = cluster.variables
    if (variables["ROOST_SCHEDULER"], variables["ROOST_GATEWAY"]) == (DEFAULT_SCHEDULER, DEFAULT_GATEWAY):
        del variables["ROOST_SCHEDULER"], variables["ROOST_GATEWAY"]
    if cluster.settings.state_dir == default_state_dir():
        del variables["ROOST_STATE_DIR"]
    return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]


def _supervise(cluster: Cluster, say: Say) -> NoReturn:
    while True:
        for member in cluster.members:
            if news := member.revive():
                say(news)
        time.sleep(_CHECK_SECONDS)
