import socket
import sys
from pathlib import Path

from .keeper import Keeper

Keeper(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2]))).run()
