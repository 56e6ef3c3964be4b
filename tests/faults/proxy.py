"""A TCP proxy on loopback that breaks its connections in the ways that networks do."""

import contextlib
import socket
import threading


class Proxy:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._connections = []
        self._dark = False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Both ends learn at once."""
        for connection in self._connections:
            connection.hang_up(connection.caller, connection.callee)

    def cut_callers_only(self):
        """The other end goes on believing in the connection."""
        for connection in self._connections:
            connection.silent = True
            connection.hang_up(connection.caller)

    def go_dark(self):
        """Nothing passes, on new connections either, and neither end is told."""
        self._dark = True
        for connection in self._connections:
            connection.silent = True

    def heal(self):
        """New connections work. The old ones stay as they are."""
        self._dark = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut()
        _Connection.hang_up(self._listener)
        for each in [self._listener, *(end for c in self._connections for end in (c.caller, c.callee))]:
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                self._connections.append(_Connection(caller, socket.create_connection(self._target), self._dark))


class _Connection:
    def __init__(self, caller, callee, silent):
        self.caller, self.callee, self.silent = caller, callee, silent
        for ends in ((caller, callee), (callee, caller)):
            threading.Thread(target=self._relay, args=ends, daemon=True).start()

    @staticmethod
    def hang_up(*ends):
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _relay(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                if not self.silent:
                    sink.sendall(data)
        if not self.silent:
            self.hang_up(sink)
