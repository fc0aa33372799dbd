"""Columns as lines of text."""

from rich.cells import cell_len

from mlptools.report.columns import of_rows, words
from mlptools.report.terminal import painter
from mlptools.report.text.layout import table_lines


def test_numbers_stand_at_the_right_and_wide_characters_take_their_room():
    rows = [["system", "minutes"], ["富岳", "7.5"], ["box", "112.25"]]
    assert list(table_lines(of_rows(rows))) == ["system  minutes", "富岳        7.5", "box      112.25"]


def test_names_wrap_to_fit_the_terminal_and_lose_nothing(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    for name in ("a system with a rather long name", "とても長い名前を持っているシステムの名前"):
        _, *lines = table_lines([words("count", ["8"], "number"), words("system", [name], "name")], indent="  ")
        assert len(lines) > 1 and max(map(cell_len, lines)) <= 30
        assert "".join(lines).replace(" ", "") == f"8{name}".replace(" ", "")


def test_colour_takes_no_room():
    columns = [words("", ["note", "warning"], "badges"), words("", ["a", "b"])]
    assert next(table_lines(columns, painter("always"))) == "\x1b[36mnote\x1b[0m     a"
