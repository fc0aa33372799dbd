"""Raise this process's limit on open files."""

from mlptools import messages


def raise_file_limit(wanted: int, needed: int) -> int | None:
    """Raise the limit as near to `wanted` as is allowed, and return it, or None if it has not changed.

    It warns if the limit stays below `needed`.
    """
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if allowed < needed:
        messages.warn(f"the open-file limit cannot go above the hard limit, {hard}; {needed} was asked for")
    if soft == resource.RLIM_INFINITY or soft >= allowed:
        return None
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    except (OSError, ValueError) as error:
        messages.warn(f"the open-file limit stays at {soft}: {error}")
        return None
    return allowed
