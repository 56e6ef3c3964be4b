"""Why a connection that reached its port failed. gRPC says little more than that the socket closed."""

import re
import socket
import ssl
from contextlib import suppress

from roost_common.addresses import HostPort
from roost_common.errors import RoostError
from roost_common.tls import Tls

_PATIENCE_SECONDS = 2
_NO_CONNECTION = re.compile(r"connection refused|timed out|no route to host|unreachable|resolving", re.IGNORECASE)
# What an HTTP/2 client says first. A server that accepts the client's certificate answers it.
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
# OpenSSL's X509_V_ERR codes.
_NOT_YET_VALID, _EXPIRED, _OTHER_HOST, _OTHER_ADDRESS = 9, 10, 62, 64


def why_unreached(details: str, address: HostPort, tls: Tls) -> str | None:
    """The cause behind the details of gRPC's UNAVAILABLE, if it never connected. It may block for seconds."""
    if cause := _NO_CONNECTION.search(details):
        return cause[0].lower().replace("resolving", "unknown host")
    return diagnose(address, tls) if details.startswith("failed to connect") else None


def diagnose(address: HostPort, tls: Tls) -> str | None:
    """Shakes hands once more, and says what is wrong if TLS is to blame."""
    try:
        context = tls.client_context()
        context.set_alpn_protocols(["h2"])
        with socket.create_connection(address, _PATIENCE_SECONDS) as connection:
            return _try_tls(context, connection, address.host, tls)
    except RoostError as error:
        return str(error)
    except OSError:
        return None


def _try_tls(context: ssl.SSLContext, connection: socket.socket, host: str, tls: Tls) -> str | None:
    try:
        secured = context.wrap_socket(connection, server_hostname=host)
    except ssl.SSLCertVerificationError as error:
        return _distrust(error, host, tls) if tls else "it expects TLS, and was sent plain text: give --tls-ca"
    except (ssl.SSLError, ConnectionResetError):
        return "it does not speak TLS: leave out --tls-ca" if tls else None
    with secured, suppress(ssl.SSLError, ConnectionError):
        secured.sendall(_PREFACE)
        if secured.recv(1):
            return None
    if not tls.cert:
        return "it requires a client certificate: give --tls-cert and --tls-key"
    tls.check_dates()
    return f"it does not trust the certificate {tls.cert}"


def _distrust(error: ssl.SSLCertVerificationError, host: str, tls: Tls) -> str:
    if error.verify_code == _EXPIRED:
        return "its certificate has expired"
    if error.verify_code == _NOT_YET_VALID:
        return "its certificate is not valid yet: check both machines' clocks"
    if error.verify_code in (_OTHER_HOST, _OTHER_ADDRESS):
        return f"its certificate is not for {host}"
    return f"its certificate is not signed by the trust root {tls.ca} ({error.verify_message})"
