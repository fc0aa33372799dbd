"""Advice on failures that the official checker finds and then forgets."""

from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Remark, Severity, advice


@advice(
    "erased-failure",
    "warning",
    why="The official checker forgets a key's failures when a later rule file names that key. It is a note "
    "when the later file has checks of its own for the key.",
    fix="Correct it anyway: a later mlperf-logging release may fail it.",
)
def erased_failure(log: ExaminedLog) -> Iterator[Remark]:
    """Find each key whose failure is erased by a later rule file that names the key."""
    by_key = {
        failure.key: (failure, eraser)
        for failure, eraser in reversed(log.outcome.erased)
        if failure.key and failure.kind != "repeated" and not log.has_failed(failure.key)
    }
    for key, (failure, eraser) in by_key.items():
        if failure.kind == "snippet":
            from mlptools.check.explain.wrong_values import explain  # which most logs never load

            what = explain(log, failure).message
        else:
            what = f"{key} is {'missing' if failure.kind == 'missing' else 'logged with several values'}"
        is_replaced = eraser.keys[key].checks if failure.kind == "snippet" else True
        message = f"{what}; {failure.file.name} fails this, but {eraser.name} erases the failure"
        severity: Severity | None = "note" if is_replaced else None
        if eraser.name != "training_0.6.0/minigo.yaml":  # which replaces the common rules by design
            yield Remark(message, line=failure.line, key=key, severity=severity)
