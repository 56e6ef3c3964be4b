import subprocess
import sys

import psutil

from tests.support.agents import gone
from tests.support.processes import listens

# It has enough memory to be slow to die.
THREADED_SERVER = """
import socket, threading, time
ballast, server = b"x" * 2**27, socket.create_server(("127.0.0.1", 0))
for _ in range(8):
    threading.Thread(target=time.sleep, args=[60]).start()
print(server.getsockname()[1], flush=True)
"""


def test_a_process_that_is_gone_has_closed_its_sockets():
    with subprocess.Popen([sys.executable, "-c", THREADED_SERVER], stdout=subprocess.PIPE) as child:
        port, server = int(child.stdout.readline()), psutil.Process(child.pid)
        server.kill()
        while not gone(server):
            pass
        assert not listens(port)
