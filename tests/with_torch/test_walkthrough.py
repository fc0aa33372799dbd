"""The walk-through's own commands lead to an upload that the official checker accepts."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from compliance import official
from tests.helpers import ROOT, run, script, succeeded
from tests.warm import warm_python

PAGE = (ROOT / "docs/walkthrough.md").read_text("utf-8")


def shell(commands):
    path = os.pathsep.join([os.path.abspath("bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    return succeeded(run("bash", "-ec", commands, env={"PATH": path})).stdout


def test_the_page_quotes_its_script():
    (excerpt,) = re.findall(r"```py\n(.*?)```", PAGE, re.S)
    assert excerpt in (ROOT / "examples/train.py").read_text("utf-8")


def test_the_commands_print_what_is_shown_and_make_an_upload():
    shutil.copytree(ROOT / "examples", "examples")
    os.mkdir("bin")
    Path(script(f'#!/bin/sh\nexec {shlex.join(warm_python())} "$@"', "bin/python")).chmod(0o755)
    for commands, shown in re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", PAGE, re.S):
        output = shell(commands)
        assert not shown or re.fullmatch("(.*\n)*".join(map(re.escape, shown.split("...\n"))), output), output

    shell("""
        cd upload
        sha1sum -c mlperf_submission_Acme.sha1
        openssl enc -d -aes256 -pass file:../password.txt -in mlperf_submission_Acme.tar.gz | tar -xz
    """)
    assert len(list(Path("upload/Acme/results/box/llama31_8b").iterdir())) == 10
    assert official.package_verdict(Path("upload/Acme"), "6.1.0") == "pass"
