"""Check an organisation's folder, then write its encrypted tarball and checksum. The folder is not changed."""

import argparse
import contextlib
import functools
import os
import signal
from collections.abc import Iterator, Sequence

from mlptools.check.summary import CheckSummary
from mlptools.cli import FAILED, PASSED, arguments, check
from mlptools.cli.password import ask_password, read_password, require_terminal
from mlptools.console import complain, write
from mlptools.errors import MlptoolsError
from mlptools.spec import rounds
from mlptools.spec.upstream import release
from mlptools.submission.pack.contents import Contents, list_contents
from mlptools.submission.pack.tarball import Upload, find_openssl, upload_of, write_upload
from mlptools.submission.pack.tokens import find_secrets
from mlptools.text import count, listing, printable

_SWITCHES_OF_CHECK = ("--rcp-bypass", "--seed-checker-bypass", "--rcp-bert-train-samples", "--no-strict")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("organisation", metavar="ORG_DIR", help="the folder, named after your organisation")
    parser.add_argument("--out", required=True, metavar="DIR", help="where the two files go, outside ORG_DIR")
    parser.add_argument("--password-file", metavar="FILE", help="a file that holds the password (default: ask for it)")
    parser.add_argument("--force", action="store_true", help="pack a submission that fails the check")
    parser.add_argument("--allow-secrets", action="store_true", help="pack files that seem to hold a secret")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier tarball and checksum")
    check = parser.add_argument_group("as for mlptools check")
    arguments.add_round(check)
    for switch in _SWITCHES_OF_CHECK:
        check.add_argument(
            switch, dest="switches", action="append_const", const=switch, default=[], help="see mlptools check"
        )


def run(args: argparse.Namespace) -> int:
    if not os.path.isdir(os.path.join(args.organisation, "results")):
        why = "it has no results folder" if os.path.isdir(args.organisation) else "there is no such folder"
        raise MlptoolsError(f"{args.organisation} is not an organisation's folder: {why}")
    contents = list_contents(args.organisation)  # before the check, so that a later change is noticed
    upload = upload_of(contents.members[0].name, args.out or os.curdir)
    _refuse_bad_places(args, contents, upload)
    find_openssl()
    if args.password_file is None:
        require_terminal()
    password = None if args.password_file is None else read_password(args.password_file)

    arguments.apply_settings(args)
    verdict, summary = _check(args, args.ruleset)
    if args.ruleset is None and (warning := _try_the_open_round(args, summary)):
        complain(warning)
    if verdict == FAILED and not args.force:
        complain("nothing is packed, since the submission fails the check; --force packs it all the same")
        return FAILED
    if verdict not in (PASSED, FAILED):
        return verdict

    if _report_secrets(contents, "warning" if args.allow_secrets else "error") and not args.allow_secrets:
        complain(
            "nothing is packed, since a submission is published: revoke any real secret, redact it, and pack again; "
            "if none is real, add --allow-secrets"
        )
        return FAILED

    for line in _describe(contents):
        write(f"{printable(line)}\n")
    password = password or ask_password()
    with _unwinding_on(signal.SIGTERM, signal.SIGHUP):
        digest = write_upload(contents.members, upload, password)
    write(f"Wrote {printable(upload.tarball)}\nWrote {printable(upload.checksum)} (SHA-1 {digest})\n")
    if verdict == FAILED:
        complain("warning: the submission fails the check, and is packed only because of --force")
    return PASSED


def _check(args: argparse.Namespace, ruleset: str | None, *flags: str) -> tuple[int, CheckSummary]:
    parser = argparse.ArgumentParser("mlptools check")
    check.add_arguments(parser)
    round_flags = [f"--{name}={value}" for name, value in (("ruleset", ruleset), ("usage", args.usage)) if value]
    return check.check_and_print(parser.parse_args([*round_flags, *args.switches, *flags, "--", args.organisation]))


def _try_the_open_round(args: argparse.Namespace, summary: CheckSummary) -> str | None:
    """If the inferred round has closed, print the open round's verdict too, and return a warning that sums it up."""
    whole = next((folder for folder in summary.folders if folder.kind == "organisation"), None)
    inferred = whole and rounds.matching(whole.ruleset, whole.usage)[0]
    if not inferred or not inferred.has_closed:
        return None
    closed = f"{inferred}, which the logs point to, closed on {inferred.last_day}"
    newest = rounds.matching(None, inferred.usage)[-1]
    if newest.has_closed:
        return f"warning: {closed}, and mlperf-logging {release()} has no open round"
    write(f"\n{closed}. Under the open round:\n")
    verdict, _ = _check(args, newest.version, "--statistics")
    outcome = {PASSED: "passes", FAILED: "fails"}.get(verdict, "cannot be checked")
    details = "" if verdict == PASSED else f"; mlptools check --ruleset {newest.version} says why"
    return f"warning: {closed}. Under the open round, {newest.version}, the submission {outcome}{details}"


def _refuse_bad_places(args: argparse.Namespace, contents: Contents, upload: Upload) -> None:
    source, out = os.path.realpath(args.organisation), os.path.realpath(args.out)
    if os.path.exists(out) and not os.path.isdir(out):
        raise MlptoolsError(f"--out {args.out} is not a folder")
    if os.path.commonpath([source, out]) == source or contents.holds(out):
        raise MlptoolsError(f"--out {args.out} lies in {args.organisation}, which is not changed; choose another")
    if args.password_file and os.path.isfile(args.password_file) and contents.holds(args.password_file):
        raise MlptoolsError(f"the password file would be packed and published; move it out of {args.organisation}")
    for path in upload:
        if os.path.isdir(path):
            raise MlptoolsError(f"{path} is a folder; move it away")
        if os.path.lexists(path) and not args.overwrite:
            raise MlptoolsError(f"{path} exists; --overwrite replaces it")


def _describe(contents: Contents) -> Iterator[str]:
    for path, reason in contents.left_out.items():
        yield f"Leaving out {path}: {reason}"
    for link in contents.from_outside:
        yield f"Copying in {os.path.realpath(link)}, where the link {link} leads"
    size = sum(file.status.st_size for file in contents.files)
    yield f"Packing {count(len(contents.files), 'file')}, {size / 2**20:.1f} MiB"


def _report_secrets(contents: Contents, severity: str) -> bool:
    """Name each place that seems to hold a secret, and return whether there is any."""
    is_any = False
    for file in contents.files:
        for seen in find_secrets(file.path, functools.partial(_warn_of_unsearched, file.path)):
            first, *others = map(str, seen.lines)
            more = f" (likewise line{'s' * (len(others) > 1)} {listing(others, most=20)})" if others else ""
            complain(f"{_place(file.path, seen.members)}:{first}: {severity}: the line seems to hold {seen.kind}{more}")
            is_any = True
    return is_any


def _warn_of_unsearched(path: str, members: Sequence[str], reason: str) -> None:
    complain(f"{_place(path, members)}: warning: not all of it was searched for secrets: {reason}")


def _place(path: str, members: Sequence[str]) -> str:
    return path + "".join(f"({name})" for name in members)


@contextlib.contextmanager
def _unwinding_on(*signals: signal.Signals) -> Iterator[None]:
    """Make signals that would end the process at once raise SystemExit, so that the drafts are removed."""

    def unwind(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    fatal = [each for each in signals if signal.getsignal(each) == signal.SIG_DFL]  # nohup's choice stands
    for each in fatal:
        signal.signal(each, unwind)
    try:
        yield
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)
