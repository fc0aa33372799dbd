"""Which global batch sizes a benchmark's rules allow."""

from collections.abc import Iterable, Iterator

from mlptools.check.plan.solver import Subject, solve
from mlptools.errors import MlptoolsError
from mlptools.text import listing

_FARTHEST_SEARCH = 1024  # from an illegal size; the rules' steps are far smaller


def legal_among(subject: Subject, sizes: Iterable[int]) -> Iterator[int]:
    """Yield those of the batch sizes at which a log can pass."""
    return (size for size in sizes if solve(subject, {"global_batch_size": size}).problem is None)


def reference_sizes(subject: Subject) -> list[int]:
    """Return the batch sizes that have reference convergence points, in order."""
    return sorted({int(entry.batch_size) for entry in subject.rcps.entries})


def require_legal(subject: Subject, size: int) -> None:
    """Raise MlptoolsError, naming the nearest legal batch sizes, unless a log can pass at this one."""
    if (problem := solve(subject, {"global_batch_size": size}).problem) is None:
        return
    references = reference_sizes(subject)
    # Beyond the search lies only a rule's smallest size, which the references start at.
    smaller = range(size - 1, max(0, size - _FARTHEST_SEARCH), -1)
    larger = [*range(size + 1, size + _FARTHEST_SEARCH), *(each for each in references if each > size)]
    found = [str(each) for side in (smaller, larger) if (each := next(legal_among(subject, side), None))]
    hint = f"; the nearest legal {'sizes are' if len(found) > 1 else 'size is'} {listing(found)}" if found else ""
    raise MlptoolsError(f"{subject.benchmark} cannot pass at batch size {size} in {subject.ruleset}: {problem}{hint}")
