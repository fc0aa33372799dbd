"""Stands in for python, and has warm_server.py run the program: warm_python.py SERVER (FILE | -m MODULE) ARGUMENT..."""

import json
import os
import signal
import socket
import sys

with socket.socket(socket.AF_UNIX) as server:
    server.connect(os.path.join(os.environ["TEST_WARM_SERVERS"], sys.argv[1]))
    socket.send_fds(server, [b"."], [0, 1, 2])
    server.sendall(json.dumps([sys.argv[2:], os.getcwd(), dict(os.environ)]).encode() + b"\n")
    status = int(server.makefile().readline())
if status < 0:
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
sys.exit(status)
