"""How the tests ask mlptools reproduce."""

import json
import shlex

from tests.helpers import TESTS
from tests.warm import warm_cli, warm_python

PROGRAMS = TESTS / "reproduce/programs"


def reproduce(*arguments, status=None, **options):
    """Return the answer. Unless a `status` is given, it must be 0 or 1."""
    done = warm_cli("reproduce", "--format", "json", *arguments, **options)
    assert done.stdout, done.stderr
    answer = json.loads(done.stdout)
    assert done.returncode == (status or int(not answer["ok"])), answer
    return answer


def unchanged(python=None, **pieces):
    """Return the command of a plain job, with code at the places of these names."""
    return [*(python or warm_python()), PROGRAMS / "unchanged.py", *(f"{name}={code}" for name, code in pieces.items())]


def line(command):
    return shlex.join(map(str, command))


def place(answer):
    assert answer["first_difference"], answer
    return tuple(answer["first_difference"][name] for name in ("rank", "step", "part", "key"))
