"""The program's entry point. Start-up is most of the cost of checking a log, so it is trimmed here."""

import gc
import sys


def run() -> None:
    # Imports make many objects and no garbage, and the collection at exit frees only what is about to go.
    gc.set_threshold(30_000)
    if "typing_extensions" not in sys.modules:
        # msgspec loads it if it can, and inspect with it, for features that mlptools does not use.
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        import msgspec  # noqa: F401

        del sys.modules["typing_extensions"]
    from mlptools.cli import main

    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
