"""The program's entry point."""

import gc
import sys

from mlptools.cli import main


def run() -> None:
    status = main()
    gc.freeze()  # the collection at exit frees only what is about to go, and takes over a tenth of one log's check
    sys.exit(status)


if __name__ == "__main__":
    run()
