"""What a process of tests/ranks.py does."""

import gc
import json
import os
import runpy
import sys


def be_rank(program, name, arguments, variables, output):
    gc.freeze()  # or the collector would copy all of the fork server's memory
    os.environ.clear()
    os.environ.update(variables)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    sys.argv = [program]
    answer = runpy.run_path(program)[name](*arguments)
    if answer is not None:
        print(json.dumps(answer))
