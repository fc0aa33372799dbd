"""Memory does not grow with the size of logged values, and running out of it is no verdict."""

import random
import resource
import sys
from pathlib import Path

import pytest

from compliance.make_samples import event, llama_run, text
from tests.helpers import cli

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (100 * 2**20,) * 2)


@pytest.mark.parametrize(("place", "in_metadata", "keys"), [(-1, False, 1), (0, False, 3000), (-1, True, 1)])
@pytest.mark.slow
def test_thousands_of_long_records(place, in_metadata, keys):
    noise, events = random.Random(0), llama_run()
    numbers = [noise.random() for _ in range(1000)]
    line = text([event("KEY", 1, norms=numbers) if in_metadata else event("KEY", numbers)])
    with open("run.log", "w") as log:
        log.write(text(events[:place]))
        log.writelines(line.replace("KEY", f"norms_{index % keys}") for index in range(3000))
        log.write(text(events[place:]))
    done = cli("check", "run.log", preexec_fn=capped)
    Path("run.log").unlink()
    assert done.returncode == 0 and "PASS" in done.stdout


@pytest.mark.slow
def test_running_out_of_memory_is_status_2():
    Path("run.log").write_text(text([*llama_run(), event("k", [[]] * 3_000_000)]))
    done = cli("check", "run.log", preexec_fn=capped)
    assert done.returncode == 2 and "out of memory" in done.stderr
