"""Runs the example in the argument, and has each rank note its callback's seed."""

import sys
from pathlib import Path

from mlptools.integrations import lightning as ours


class Telling(ours.MLPerfCallback):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        with open("seeds", "a") as file:
            print(self.seed, file=file)


ours.MLPerfCallback = Telling
exec(Path(sys.argv[1]).read_text())
