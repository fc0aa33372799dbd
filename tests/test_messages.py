"""How the toolkit's messages look in a job's output, and what a user's own loguru set-up does with them."""

import re
import subprocess
import sys

import pytest

from mlptools import MlptoolsError
from mlptools import messages as toolkit
from mlptools.errors import import_extra
from tests.helpers import PROGRAMS, python, succeeded

WARNING = "odd: a set cannot be encoded as JSON, so it is logged as its text"
SHORT = f"mlptools: warning: {WARNING}"


def job(setup, **options):
    """Return the lines on stderr of a script that draws one warning, and then gives a message of its own."""
    return succeeded(python(PROGRAMS / "draw_a_warning.py", setup, **options)).stderr.splitlines()


def test_a_warning_is_one_short_line_and_the_users_messages_keep_their_format(tmp_path):
    ours, theirs = job("logger.add('own.log', format='{level}|{name}|{message}')")
    assert ours == SHORT and re.fullmatch(r"\d{4}-.* \| ERROR +\| __main__:<module>:\d+ - mine", theirs)
    assert (tmp_path / "own.log").read_text() == f"{SHORT}\nERROR|__main__|mine\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "env", "expected"),
    [
        ("logger.remove(); logger.add(sys.stderr, format='> {message}')", {}, [SHORT]),
        ("", {"LOGURU_FORMAT": "> {message}"}, [SHORT]),
        ("logger.add(sys.stderr, format='> {message}')", {"LOGURU_AUTOINIT": "0"}, [SHORT]),
        ("", {"LOGURU_LEVEL": "ERROR"}, []),
        ("logger.disable('mlptools')", {}, []),
        ("logger.add(lambda _: 1 / 0, filter='mlptools', catch=False)", {}, [SHORT]),
    ],
)
def test_the_users_set_up_decides_where_it_goes(setup, env, expected):
    *ours, theirs = job(setup, env=env)
    assert ours == expected and theirs.endswith("mine")


def test_a_full_stderr_does_not_end_the_run():
    with open("/dev/full", "w") as full:
        source = "import mlptools; mlptools.ssd_print('odd', {1}); print('went on')"
        done = python(source, capture_output=False, stdout=subprocess.PIPE, stderr=full)
    assert done.stdout.endswith("went on\n")


def test_a_message_is_one_harmless_line(messages):
    toolkit.warn("first {0} <b>\n    second \x1b[2J\n")
    assert messages == ["first {0} <b> second \\x1b[2J"]


@pytest.mark.parametrize(
    ("extra", "modules", "advice"),
    [
        ("report", ["jinja2", "plotly"], "jinja2 and plotly are not installed: pip install jinja2 plotly"),
        ("slurm", ["hostlist", "submitit"], "are not installed: pip install submitit python-hostlist"),
    ],
)
def test_all_missing_packages_are_named_at_once(monkeypatch, extra, modules, advice):
    for module in modules:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MlptoolsError, match=f"{advice}$"):
        import_extra(modules[0], extra)


def test_a_broken_package_is_not_called_missing(monkeypatch, tmp_path):
    (tmp_path / "xlsxwriter.py").write_text("import its_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "xlsxwriter", raising=False)
    with pytest.raises(MlptoolsError, match="xlsxwriter cannot be imported: No module named 'its_dependency'"):
        import_extra("xlsxwriter", "xlsx")
