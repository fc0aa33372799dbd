from . import calls


def mark_step():
    calls.append("mark_step")
