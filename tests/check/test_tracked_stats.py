"""tracked_stats records are decoded only when they are read, which changes no verdict and no figure."""

import random
from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import START_MS, event, llama_run, text, write
from mlptools.check.log import LogChecker
from mlptools.check.options import CheckOptions
from mlptools.records.scanner import Scanner
from tests.helpers import checked, index_of
from tests.submission.helpers import only, result, ten_runs

RUN = llama_run()
STATS = [event("tracked_stats", {"train_step_time": 0.5}, START_MS + step, step=step) for step in range(4)]
SOUND = text(STATS[2:3]).encode()


def with_stats(third):
    """Return a log in which a record stands in the middle of a row of tracked_stats."""
    return text([*RUN[:-1], *STATS[:2]]).encode() + third + text([STATS[3], RUN[-1]]).encode()


def test_a_row_of_them_is_deferred():
    batch = Scanner(defers=True).feed(with_stats(SOUND))
    assert [line - len(RUN) for line, _ in batch.deferred] == [1, 2, 3]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((b"0.5", value) for value in (b"NaN", b"1e999", b"1" * 5000, b"01", b"1.", b"[1,]", b"tru", b"0.5}")),
        *((b"0.5", value) for value in (b'"\\ud800"', b'"\xff"', b'"a\tb"', b'"\\x41"', b'"\\u12"')),
        *((f'"{field}"'.encode(), b'"other"') for field in ("time_ms", "key", "value", "metadata", "namespace")),
        *((b"}}", end) for end in (b"}", b"}} 50%", b'}, "time_ms": "x"}', b'}, "key": "run_stop"}', b'}, "a": 1}')),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_malformed_one_gets_the_official_verdict(old, new):
    found = checked(with_stats(SOUND.replace(old, new)))
    assert found.ok or found.findings[0].line >= len(RUN)


def test_random_damage_is_seen_and_read_alike_whether_or_not_they_are_deferred():
    chance = random.Random(0)
    for _ in range(300):
        place = chance.randrange(len(SOUND))
        log = with_stats(SOUND[:place] + chance.choice([b"", *map(str.encode, '"\\{}[],:0e-. ')]) + SOUND[place + 1 :])
        checker, whole = LogChecker("run.log", CheckOptions()), Scanner().feed(log)
        checker.feed(log)
        assert checker.records.all("tracked_stats") == [each for each in whole.records if each.key == "tracked_stats"]
        assert list(checker.records.flaws.values()) == whole.flaws


def test_of_very_many_only_those_at_each_end_are_kept():
    many = [event("tracked_stats", {"loss": 1}, START_MS, step=step) for step in range(20_000)]
    checker = LogChecker(str(write(Path("run.log"), [*RUN, *many])), CheckOptions())
    checker.read_file()
    steps = [record.meta("step") for record in checker.records.all("tracked_stats")]
    assert len(steps) <= 6000 and steps == sorted(steps)
    assert steps[:2000] == list(range(2000)) and steps[-2000:] == list(range(18_000, 20_000))


def test_a_log_that_ends_in_them_has_its_last_record():
    (finding,) = checked([*RUN[: index_of(RUN, "block_stop")], *STATS]).findings
    assert finding.line == index_of(RUN, "block_stop") + len(STATS)


@pytest.mark.parametrize("option", ["rules", "config"])
def test_a_rule_of_ones_own_sees_them_all(option):
    Path("rules.yaml").write_text("- KEY:\n    NAME: tracked_stats\n    CHECK: \" v['metadata']['step'] != 2 \"\n")
    found = mlptools.check_log(write(Path("run.log"), [*RUN, *STATS]), **{option: "rules.yaml"})
    assert [each.line for each in found.findings if each.severity == "error"] == [len(RUN) + 3]


def test_the_rcp_check_finds_its_words_in_them():
    odd = event("tracked_stats", 100_000, global_batch_size=32)
    result([[*run[:-1], *STATS[:2], odd, STATS[3], run[-1]] for run in ten_runs()])
    assert "no reference for batch size 100000" in only()[2]
