"""Imports modules once, and forks for each warm_python.py that calls: warm_server.py LISTENING_DESCRIPTOR MODULE...

It imports nothing before the first call, and ends when its standard input closes.
"""

import contextlib
import gc
import importlib
import importlib.machinery
import importlib.util
import json
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading


def await_a_call(listener):
    if sys.stdin in select.select([listener, sys.stdin], [], [])[0]:
        os._exit(0)


def serve(listener, modules):
    """Return a caller's connection, in a new process for each."""
    await_a_call(listener)
    for name in modules:
        if importlib.util.find_spec(name.partition(".")[0]):
            importlib.import_module(name)
    gc.freeze()  # or each fork's collector would copy all of the memory
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # which leaves no zombies
    while True:
        await_a_call(listener)
        caller, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return caller
        caller.close()


def supervise(caller):
    """Return in a new process. This one tells the caller how that has ended, and kills the group with the caller."""

    def report():
        caller.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(program, 0)[1]))

    os.setsid()
    if program := os.fork():
        try:
            threading.Thread(target=report).start()
            caller.recv(1)
        finally:
            os.killpg(0, signal.SIGKILL)


def become(streams, folder, variables):
    """Take the caller's place, and do again what Python, numpy and torch do as they start."""
    import numpy
    import torch

    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables, CUDA_VISIBLE_DEVICES="")
    sys.path[1:1] = map(os.path.abspath, filter(None, variables.get("PYTHONPATH", "").split(os.pathsep)))
    # The server's own stream objects remember what kind of file they had.
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", 1 if variables.get("PYTHONUNBUFFERED") else -1, closefd=False)
    sys.stderr = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    tempfile.tempdir = None
    numpy.random.seed()
    torch.default_generator.seed()
    if threads := variables.get("OMP_NUM_THREADS"):
        torch.set_num_threads(int(threads))
    if importlib.machinery.PathFinder.find_spec("sitecustomize", sys.path[1:2]) and "MLPTOOLS_TRACE" in variables:
        sys.modules.pop("sitecustomize", None)
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module("sitecustomize")  # the probe's, which hooks into the torch that is loaded


def main():
    with socket.socket(fileno=int(sys.argv[1])) as listener:
        caller = serve(listener, sys.argv[2:])
    with caller:
        streams = socket.recv_fds(caller, 1, 3)[1]
        with caller.makefile() as request:
            arguments, folder, variables = json.loads(request.readline())
        supervise(caller)
    become(streams, folder, variables)
    if arguments[0] == "-m":
        sys.argv, sys.path[0] = arguments[1:], folder
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = arguments, os.path.dirname(os.path.abspath(arguments[0]))
        runpy.run_path(os.path.abspath(arguments[0]), run_name="__main__")


main()
