"""What a source holds at one moment."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from roost_agent.artifacts.destination import Destination


class Offer(NamedTuple):
    description: object  # All that the source says about its bytes. It must have a stable `repr`.
    download: Callable[[Destination], Path | None]  # Gives the path that it wrote, if that is a single file.
    telling: bool = True  # Other bytes would have another description.
    # A file was written less than this many seconds ago, so the source's clock could miss a second write.
    unsettled: float = 0
    indivisible: bool = False  # The download cannot be part old and part new.
