"""package_checker_params in an organisation's root means what it means to the round's verify script."""

import pytest
from mlperf_logging.package_checker.package_checker import get_parser

import mlptools
from compliance.make_samples import event, llama_run, write_result
from compliance.solve import passing_log
from mlptools.submission.load.root_flags import SWITCHES
from tests.helpers import changed, cli, cli_json, succeeded
from tests.submission.helpers import ORG, remarks, result, ten_runs

PARAMS = ORG / "package_checker_params"


def test_the_switches_are_those_of_the_installed_checker():
    defaults = vars(get_parser().parse_args(["Org", "training", "5.0.0"]))
    assert {name.replace("_", "-") for name, value in defaults.items() if value is False} == set(SWITCHES)


@pytest.mark.parametrize(
    ("contents", "rules", "words"),
    [
        ("rcp-bypass\n", ["waived"], "RCP failure waived"),
        ("quiet\nrcp-by \nlog_output=mine.log\n", ["waived"], "RCP failure waived"),
        ("seed-checker-bypass --rcp-bypass\n", ["waived"], "RCP failure waived"),
        ("", ["rcp"], "RCP check fails"),
        ("seed-checker-bypass\n", ["rcp"], "RCP check fails"),
        ("quiet\nrcp-bypass", ["rcp", "ignored-waiver"], "ignores rcp-bypass, because the line does not end"),
        ("rcp-bypass\r\n", ["rcp", "refused-flag"], "ends in a carriage return"),
        ("\ufeffrcp-bypass\n", ["rcp", "refused-flag"], "byte order mark"),
        ("rcp_bypass\n", ["rcp", "refused-flag"], 'refuses "--rcp_bypass"; did you mean rcp-bypass?'),
        ("--rcp-bypass\n", ["rcp", "refused-flag"], "did you mean rcp-bypass?"),
        ("rcp\n", ["rcp", "refused-flag"], 'refuses "--rcp"'),
        ("rcp-bypass\n# agreed with the chair\n", ["rcp", "refused-flag"], 'refuses "--# agreed'),
        ("\nrcp-bypass\n", ["rcp", "refused-flag"], "blank"),
    ],
)
def test_a_root_waiver(contents, rules, words):
    result(ten_runs(evaluations=8))
    PARAMS.write_bytes(contents.encode())
    found = remarks()
    assert [rule for _, rule, _ in found] == rules and words in found[-1][2]


def test_a_blank_last_line_means_what_this_pythons_argparse_makes_of_it():
    result()
    PARAMS.write_text("rcp-bypass\n\n")
    assert [rule for _, rule, _ in remarks()] in ([], ["refused-flag"])  # remarks() asks the official checker which


def test_a_refused_line_is_one_error_for_all_results_and_fails_each_alone():
    folder, _ = result(), result(ten_runs(micro_batch_size=4), system="other", system_name="sample")
    PARAMS.write_text("quiet\nrcp_bypass\n")
    for path in (ORG, folder):
        errors = [each for each in mlptools.check_submission(path).findings() if each.severity == "error"]
        assert [(each.rule, each.line) for each in errors] == [("refused-flag", 2)]


def test_root_waivers_hold_for_a_result_alone_and_for_its_score_but_not_for_a_neighbour(tmp_path):
    runs = [llama_run(7, 50 + index, 8) for index in range(10)]
    folder = write_result(tmp_path / "round" / "A", runs)
    write_result(tmp_path / "round" / "B", runs)
    (tmp_path / "round/A/package_checker_params").write_text("rcp-bypass\nseed-checker-bypass\n")
    assert cli("check", folder).returncode == cli("score", folder).returncode == 0
    folders = cli_json("check", tmp_path / "round")["folders"]
    assert [each["verdict"] for each in folders if each["kind"] == "organisation"] == ["pass", "fail"]


def test_werror_in_the_root_fails_repeated_keys():
    result([[*run, event("global_batch_size", 32)] for run in ten_runs()])
    assert remarks() == []
    PARAMS.write_text("werror\n")
    assert [rule for _, rule, _ in remarks()] == ["failed-runs"]
    assert cli("report", ORG).stdout.startswith("FAIL") and mlptools.score_results(ORG)[0].minutes == 54.5


def test_the_root_may_have_bert_counted_by_its_train_samples():
    log = changed(passing_log("5.0.0", "bert", "closed"), "train_samples", value=123_456)
    folder = write_result(ORG, [log] * 3, place="bert")
    assert mlptools.score_results(folder, "5.0.0")[0].runs[0].convergence != 123_456
    PARAMS.write_text("rcp-bert-train-samples\n")
    assert mlptools.score_results(folder, "5.0.0")[0].runs[0].convergence == 123_456


@pytest.mark.slow
def test_a_series_into_a_new_folder_of_the_organisation_takes_its_waiver():
    folder = result(ten_runs(evaluations=8))
    folder.rename("planned")
    PARAMS.write_text("rcp-bypass\n")
    job = ["sh", "-c", 'cat "planned/$(basename "$COMPLIANCE_FILE" .records)"']
    assert (
        "RCP failure waived"
        in succeeded(cli("launch", "--runs", 10, "--fail-fast", "--out", folder, "--", *job)).stdout
    )
