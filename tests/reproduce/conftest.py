import os
import tempfile
from pathlib import Path

import pytest

from tests.helpers import OFFLINE


@pytest.fixture(autouse=True)
def scratch(own_folder_and_environment):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own path is too long for the workers' sockets
        os.environ.update(OFFLINE, TMPDIR=folder)
        yield Path(folder)
