"""CONTRIBUTING's recipe for a launcher works as it is written. The one for a device is tested with the devices."""

from tests.helpers import changed_package, python, python_path, recipe, succeeded


def test_a_launcher_that_is_no_mpi():
    edits = [
        ("# Innermost first", f"{recipe('Add a launcher')}# Innermost first"),
        ("PMIX, SRUN)", "PMIX, FLUX, SRUN)"),
    ]
    source = "from mlptools import *; ssd_print('k'); print(get_rank(), get_world_size(), get_local_rank())"
    job = {"FLUX_TASK_RANK": "5", "FLUX_JOB_SIZE": "8", "FLUX_TASK_LOCAL_ID": "1"}
    job |= python_path(changed_package("distributed/launcher_variables.py", *edits))
    for around in ({}, {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}):
        done = succeeded(python(source, env=job | around))
        assert (done.stdout, done.stderr) == ("5 8 1\n", "")
