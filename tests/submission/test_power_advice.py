"""Advice on a result's power files."""

import shutil

import pytest

import mlptools
from compliance import official
from compliance.make_samples import START_MS, event, text, write, write_result
from tests.submission.review_helpers import ORG, found, only, ten_runs


def with_power(folder, nodes=1, switch_key="interconnect_power_est"):
    readings = [event("power_reading", 1000, START_MS + second * 1000) for second in range(1, 120)]
    records = [event("power_measurement_start"), *readings, event("power_measurement_stop", None, START_MS + 120_000)]
    for index in range(10):
        write(folder / f"power/result_{index}/sw_0.txt", [event(switch_key, 100)])
        for node in range(nodes):
            write(folder / f"power/result_{index}/node_{node}.txt", records)
    return folder / "power"


@pytest.mark.parametrize(
    ("key", "rule", "words"),
    [
        ("interconnect_power", "power-key", "did you mean interconnect_power_est? (likewise 9 more files)"),
        ("watts", "power-readings", "interconnect_power_est is missing"),
    ],
)
def test_a_switch_without_its_key(key, rule, words):
    with_power(write_result(ORG, ten_runs()), switch_key=key)
    assert words in only("warning", rule)


@pytest.mark.parametrize("key", ["power_reading", "power_measurement_start", "power_measurement_stop"])
def test_a_misspelt_key_of_a_node_is_the_only_finding(key):
    path = with_power(write_result(ORG, ten_runs())) / "result_3/node_0.txt"
    path.write_text(path.read_text().replace(key, f"{key}s"))
    assert only("warning", "power-key") == f"{key}s is not counted in the energy: did you mean {key}?"


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ("Instantaneous power reading: 900 Watts\n", "holds no MLLOG record"),
        ("", "holds no MLLOG record"),
        (text([event("power_reading", 900)]), "power_measurement_start is missing"),
        (text([event("power_measurement_start"), event("power_measurement_stop")]), "stops when it starts"),
        (text([event("power_measurement_start"), event("power_reading", "900 W", START_MS + 1)]), "not a number"),
    ],
)
def test_power_files_that_stop_the_official_summarizer(contents, words):
    power = with_power(write_result(ORG, ten_runs()))
    (power / "result_3/node_0.txt").write_text(contents)
    message = only("warning", "power-readings")
    assert words in message and "the official summarizer stops" in message
    assert official.score(power.parent, "llama31_8b", "6.1.0") == official.CRASH


@pytest.mark.parametrize("readings", [59, 60])
def test_a_short_run_needs_60_readings(readings):
    power = with_power(write_result(ORG, ten_runs()))
    times = [START_MS + number * 1020 for number in range(1, readings + 1)]
    records = [event("power_measurement_start"), *(event("power_reading", 1000, time) for time in times)]
    write(power / "result_0/node_0.txt", [*records, event("power_measurement_stop", None, times[-1])])
    expected = [("warning", "power-readings", "power is measured with 59 readings, and needs 60")]
    assert found() == (expected if readings < 60 else [])


def test_a_run_without_readings_is_tolerated_by_the_checker_but_not_by_the_summarizer():
    power = with_power(write_result(ORG, ten_runs()))
    shutil.rmtree(power / "result_9")
    (finding,) = mlptools.check_submission(ORG).findings()
    assert finding.severity == "warning" and "summarizer stops" in finding.help
    assert official.score(power.parent, "llama31_8b", "6.1.0") == official.CRASH


def two_nodes():
    return write_result(ORG, ten_runs(micro_batch_size=2), number_of_nodes="2")


def test_power_of_one_node_of_two():
    with_power(two_nodes())
    assert "1 of 2 nodes is measured" in only("warning", "unmeasured-nodes")


@pytest.mark.parametrize(("run", "is_counted"), [(4, True), (9, False)])
def test_a_run_that_the_check_drops_may_be_in_the_energy(run, is_counted):
    power = with_power(two_nodes(), nodes=2)
    whole = mlptools.score_results(ORG)[0].energy_joules
    (power / f"result_{run}/node_1.txt").unlink()
    assert (mlptools.score_results(ORG)[0].energy_joules < whole) == is_counted
    assert [rule for _, rule, _ in found()] == ["power-files"] + ["failed-run-in-energy"] * is_counted
