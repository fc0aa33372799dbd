"""--clear-caches logs true only if every node was flushed. Under .ci/cluster.sh, a plain file takes the flush."""

import os
import shutil
from pathlib import Path

import pytest

from mlptools.launch import caches
from tests.helpers import MLPTOOLS, MODES, cli, matrix, needs_slurm, run, succeeded, values
from tests.series.jobs import CLEAN, RESULT, SERIES

pytestmark = pytest.mark.slow

JOB = ["--clear-caches", "--", "sh", "-c", f'[ "${{RANK:-0}}" != 0 ] || grep -v cache_clear {CLEAN}']


def let_sync_fail_on(*nodes):
    """Put a `sync` first that notes its node, which is "here" outside Slurm."""
    Path("bin").mkdir()
    Path("bin/sync").write_text(
        f"#!/bin/sh\nnode=${{SLURMD_NODENAME:-here}}; echo $node >> {Path('synced').absolute()}\n"
        f'case " {" ".join(nodes)} " in *" $node "*) echo no way >&2; exit 1;; esac\n'
    )
    Path("bin/sync").chmod(0o755)
    os.environ["PATH"] = f"{Path('bin').absolute()}:{os.environ['PATH']}"


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_flush_that_fails_is_logged_as_false_with_its_cause(mode):
    let_sync_fail_on("here")
    done = succeeded(cli(*SERIES, "--mode", mode, *JOB))
    assert values("cache_clear", RESULT) == [False] and "no way" in done.stdout + done.stderr


@needs_slurm
def test_a_single_job_has_the_record_in_its_output_and_its_file():
    assert '"cache_clear", "value": true' in succeeded(cli("launch", "--clear-caches", "--", "true")).stdout
    assert values("cache_clear") == [True]


@needs_slurm
@pytest.mark.parametrize("failing", [[], ["n2"]], ids=["all", "one fails"])
@pytest.mark.parametrize(
    "launch",
    [
        ["salloc", "--nodes=2", "env", "SLURM_HOSTFILE=hosts", *MLPTOOLS, *SERIES, "--own-ranks"],
        matrix(["salloc", "--nodelist=n1", ":", "--nodelist=n2", *MLPTOOLS, *SERIES, "--own-ranks"]),
        [*MLPTOOLS, *SERIES, "--mode", "slurm", "--nodes", 2, "--nproc", 2, "--own-ranks"],
    ],
    ids=["in an allocation", "heterogeneous", "as the batch step"],
)
def test_every_node_is_flushed(launch, failing):
    let_sync_fail_on(*failing)
    Path("hosts").write_text("n1\nn1\nn2\nn2\n")
    done = succeeded(run(*launch, *JOB))
    assert sorted(Path("synced").read_text().split()) == ["n1", "n2"]
    assert values("cache_clear", RESULT) == [not failing] and ("n2: no way" in done.stdout + done.stderr) == bool(
        failing
    )


@pytest.mark.parametrize(
    "variables", [{"LSB_MCPU_HOSTS": "a 4 b 4"}, {"FLUX_URI": "local:///x"}, {"SLURM_JOB_ID": "1"}]
)
def test_nodes_that_cannot_be_reached_are_not_logged_as_flushed(variables, monkeypatch, messages):
    monkeypatch.setattr(caches, "flush_this_machine", lambda: True)
    os.environ.update(variables, PATH="", SLURM_JOB_NUM_NODES="64")
    assert not caches.flush_allocation(own_ranks=True) and len(messages) == 1


@needs_slurm
@pytest.mark.skipif(not shutil.which("sudo"), reason="needs sudo")
@pytest.mark.parametrize(
    ("rule", "written"), [("NOPASSWD: /sbin/sysctl vm.drop_caches=3", "3"), ("ALL", "")], ids=["usual", "password"]
)
def test_a_user_flushes_through_sudo_and_is_never_asked_for_a_password(rule, written):
    Path("sudoers").write_text(f"Defaults !fqdn\nnobody ALL=(root) {rule}\n")
    Path("sudoers").chmod(0o440)
    Path("control").touch(0o600)
    private = 'mount --bind sudoers /etc/sudoers && mount --bind control /proc/sys/vm/drop_caches && exec "$@"'
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    done = run("unshare", "--mount", "sh", "-c", private, "sh", *as_nobody, *caches._FLUSH)
    assert (done.returncode == 0, Path("control").read_text().strip()) == (bool(written), written)
    assert written or "a password is required" in done.stderr
