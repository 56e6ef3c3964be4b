"""What a gateway is told when it starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from roost_common.addresses import HostPort
from roost_common.errors import RoostError
from roost_common.tls import PLAINTEXT, Tls


@dataclass(frozen=True)
class Settings:
    listen: HostPort
    schedulers: Sequence[HostPort]
    tls: Tls = PLAINTEXT
    caller_ca: Path | None = None
    key_file: Path | None = None
    plaintext: bool = False
    plaintext_servers: bool = False

    @property
    def to_scheduler(self) -> Tls:
        return self.tls if self.tls.ca else PLAINTEXT

    @property
    def to_servers(self) -> Tls:
        return self.tls if self.tls.ca and self.tls.cert and not self.plaintext_servers else PLAINTEXT

    @property
    def for_callers(self) -> Tls:
        return Tls(self.caller_ca, self.tls.cert, self.tls.key) if self.tls.cert and not self.plaintext else PLAINTEXT

    def check(self) -> None:
        """Envoy would wait in silence for a file that it cannot use."""
        if self.caller_ca and not self.for_callers:
            raise RoostError("--caller-ca needs --tls-cert and --tls-key, and cannot go with --plaintext")
        if not (self.listen.is_loopback or self.for_callers or self.plaintext):
            raise RoostError(
                f"{self.listen} is not a loopback address, and requests would cross the network unencrypted: "
                "give --tls-cert and --tls-key, or add --plaintext if you secure that network yourself"
            )
        self.tls.read()
        self.tls.check_dates()
        self.for_callers.read()
        if self.key_file:
            _check_keys(self.key_file)


def _check_keys(file: Path) -> None:
    """callers.lua reads the file."""
    try:
        lines = [line.strip() for line in file.read_bytes().split(b"\n")]
    except OSError as error:
        raise RoostError(f"cannot read the keys in {file}: {error.strerror}") from None
    keys = {number: line for number, line in enumerate(lines, 1) if line and not line.startswith(b"#")}
    if not keys:
        raise RoostError(f"{file} has no key: write one on each line")
    for number, key in keys.items():
        if not all(0x20 < byte < 0x7F for byte in key):
            raise RoostError(f"line {number} of {file} is not a key: one is printable ASCII, with no space")
