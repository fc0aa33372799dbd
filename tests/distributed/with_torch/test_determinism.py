"""deterministic=True, in processes of their own, as torch's switches are global."""

import json
from pathlib import Path

import pytest

from tests.helpers import TESTS, matrix, python, succeeded
from tests.warm import warm

SWITCHES = TESTS / "distributed/programs/torch_switches.py"


def switches(code, start=python, **variables):
    done = succeeded(start(SWITCHES, code, env={"PYTHONHASHSEED": "3"} | variables))
    return json.loads(Path("switches").read_text()), done.stderr


def test_it_turns_on_torchs_switches_and_keeps_the_streams():
    (*usual, draw), _ = switches("mlptools.seed_everything(1)", warm)
    assert usual == [False, False, False, True, None]
    found, said = switches("mlptools.Run('llama31_8b', seed=1, deterministic=True).open()")
    assert found == [True, False, True, False, ":4096:8", draw] and "deterministic" not in said


def test_the_scripts_own_choices_stay_and_a_bad_one_is_named():
    code = "torch.use_deterministic_algorithms(True, warn_only=True); mlptools.seed_everything(1, deterministic=True)"
    found, said = switches(code, warm, CUBLAS_WORKSPACE_CONFIG=":0:0")
    assert found[:5] == [True, True, True, False, ":0:0"] and "keeps your CUBLAS_WORKSPACE_CONFIG=:0:0" in said


@pytest.mark.parametrize("at_start", ["", matrix("random")])
def test_a_hash_seed_that_is_set_too_late_is_named(at_start):
    code = "os.environ['PYTHONHASHSEED'] = '0'; mlptools.seed_everything(1, deterministic=True)"
    assert "a random hash seed; export PYTHONHASHSEED=0" in switches(code, PYTHONHASHSEED=at_start)[1]
