"""The work on many results grows no faster than their number, and the shortcuts for that change no answer."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest

from compliance.make_samples import event, llama_run, text, write_result
from mlptools.cli import main
from mlptools.records.scanner import Scanner
from mlptools.spec import rounds
from mlptools.submission.load import organisation_cache
from mlptools.submission.load.convergence import ConvergenceReader


@pytest.mark.parametrize("command", ["check", "score", "compare", "report"])
def test_results_named_one_by_one_share_one_look_at_their_organisation(command):
    runs = [llama_run(seed, 50 + seed, evaluations=2) for seed in range(10)]
    folders = [write_result(Path("Org"), runs, f"system{index}") for index in range(3)]
    with mock.patch.object(organisation_cache, "read_log", wraps=organisation_cache.read_log) as read_log:
        assert main([command, *map(str, folders)]) != 2
    assert read_log.call_count == len(folders)


def test_a_run_with_many_earlier_holders_is_traced_to_the_one_with_its_system_file(capsys):
    for index in range(40):
        write_result(Path("old/Org"), [llama_run(evaluations=2)], f"system{index}", system_name=f"system{index}")
    write_result(Path("Org"), [llama_run(evaluations=2)], system_name="system39")
    with mock.patch("os.path.samefile", wraps=os.path.samefile) as samefile:
        main(["check", "Org", "--previous", "old", "--format", "json"])
    findings = [each for folder in json.loads(capsys.readouterr().out)["folders"] for each in folder["findings"]]
    (message,) = [each["message"] for each in findings if each["rule"] == "resubmitted"]
    assert "system39/llama31_8b, with the same system file" in message
    assert samefile.call_count < 40


@pytest.mark.parametrize(
    "word", ["global_batch_size", "submission_benchmark", "eval_error", "eval_accuracy", "train_samples", "run_stop"]
)
def test_the_quick_search_finds_each_word_of_the_rcp_check_anywhere_and_no_part_of_one(word):
    def is_read(spelling):
        reader = ConvergenceReader(bert_train_samples=True)
        reader.add(Scanner().feed(text([event("note", f"__{spelling}x")]).encode()))
        with mock.patch.object(reader, "_read_record") as read_record:
            reader.read(rounds.matching("5.1.0", "training")[0])
        return read_record.called

    assert is_read(word)
    assert not is_read(word[1:]) and not is_read(word[:-1])
