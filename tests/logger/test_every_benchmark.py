"""One loop, with no formula and no benchmark's name in it, serves every benchmark."""

import pytest

import mlptools
from compliance import official
from mlptools import MlptoolsError
from tests.every_benchmark import Job, every_benchmark
from tests.helpers import keys, records

RETINANET = {"org": "Org", "platform": "test", "status": "onprem", "cache_cleared": True, "ruleset": "5.0.0"}
CHOSEN = {"opt_base_learning_rate": 1e-4, "opt_learning_rate_warmup_epochs": 1, "opt_learning_rate_warmup_factor": 0.1}
CHOSEN |= {"gradient_accumulation_steps": 1, "eval_samples": 10}


def retinanet(check="strict", **chosen):
    settings = mlptools.settings_for("retinanet", 256, ruleset="5.0.0", **CHOSEN, **chosen)
    return mlptools.Run("retinanet", hyperparameters=settings, check=check, **RETINANET)


def logged(key, field):
    return [record.meta(field) for record in records() if record.key == key]


@every_benchmark
def test_one_loop_is_accepted(subject, messages):
    job, samples, is_reached = Job(subject), 0, False
    with mlptools.Run(job.benchmark, **job.options) as run:
        run.start()
        while not is_reached:
            with run.block():
                while not run.should_evaluate():
                    run.advance(job.batch_size)
                    samples += job.batch_size
            with run.evaluation():
                is_reached = run.accuracy(job.accuracy(samples))
        run.stop()
    job.assert_accepted()
    assert messages == []


@every_benchmark
def test_settings_may_be_logged_one_by_one_in_any_order(subject):
    job = Job(subject)
    with mlptools.Run(job.benchmark, **job.options | {"hyperparameters": None}) as run:
        for key in reversed(job.settings):
            run.log(key, job.settings[key])
        run.start()  # which is strict
        run.stop(False)
    assert job.settings.items() <= mlptools.read_run(job.options["log_file"]).settings.items()


@pytest.mark.parametrize("is_started", [False, True])
def test_a_setting_that_waits_in_vain_is_logged_all_the_same(is_started):
    with mlptools.Run("llama31_405b", hyperparameters={"opt_base_learning_rate": 1}, ruleset="5.0.0") as run:
        assert "opt_base_learning_rate" not in keys()
        if is_started:
            run.start()
    assert keys()[keys().index("opt_base_learning_rate") + 1] == ("init_stop" if is_started else "run_stop")


@pytest.mark.parametrize("counts_samples", [False, True])
@pytest.mark.parametrize("outer", ["epoch", "block"])
def test_epochs_and_blocks_nest_either_way(outer, counts_samples, messages):
    with retinanet(train_samples=1000) as run:
        run.start()
        for number, accuracy in enumerate((0.2, 0.3, 0.35), 1):
            first, second = (run.epoch(number), run.block())[:: 1 if outer == "epoch" else -1]
            with first, second:
                if counts_samples:
                    run.advance(768)  # the last batch is dropped
            assert run.should_evaluate()
            with run.evaluation():
                run.accuracy(accuracy)
            assert not run.should_evaluate()
        run.stop()
    assert official.log_verdict("mlperf_compliance.log", "5.0.0") == "pass" and messages == []
    assert mlptools.check_log("mlperf_compliance.log", "5.0.0").findings == []
    assert logged("eval_accuracy", "epoch_num") == [1, 2, 3]
    assert counts_samples or logged("block_stop", "first_epoch_num") == [1, 2, 3]


@pytest.mark.parametrize(("per_pass", "epochs"), [(1000, [1, 2]), (768, [1, 2]), (1024, [1, 2]), (250, [0.25, 0.5])])
def test_epochs_are_worked_out_from_the_samples(per_pass, epochs):
    with retinanet(train_samples=1000) as run:
        run.start()
        for _ in epochs:
            run.advance(per_pass)
            run.accuracy(0.1)
    assert logged("eval_accuracy", "epoch_num") == epochs


def test_an_evaluation_within_the_scripts_epoch_has_its_fraction():
    with mlptools.Run("rgat", hyperparameters={"train_samples": 1000}, check="off", ruleset="5.0.0") as run:
        run.start()
        with run.epoch(1):
            run.advance(50)
            run.accuracy(0.1)
            run.accuracy(0.1, epoch_num=7)
    assert logged("eval_accuracy", "epoch_num") == [0.05, 7] and logged("epoch_stop", "epoch_num") == [1]


def test_epochs_that_cannot_be_worked_out_are_named_before_the_clock(messages):
    with retinanet() as run:
        run.start()
        assert "the rules want epoch_num" in messages[-1] and "train_samples" in messages[-1]
        with pytest.raises(MlptoolsError, match="train_samples is not logged"):
            run.should_evaluate()
        run.log("train_samples", 512)
        run.advance(512)
        assert run.should_evaluate() and run.accuracy(0.9)
    assert logged("eval_accuracy", "epoch_num") == [1]


def test_an_evaluation_is_due_once_however_the_samples_come():
    with mlptools.Run("llama2_70b_lora", hyperparameters={"global_batch_size": 8}, check="off", ruleset="5.0.0") as run:
        run.start()
        due = []
        for samples in (1535, 1, 0, 8, 500, 8):  # the first is at 1536, and the next at 1920
            run.advance(samples)
            due.append(run.should_evaluate())
    assert due == [False, True, True, False, True, False]


def test_an_unknown_schedule_is_an_error_and_no_answer():
    with mlptools.Run("resnet", hyperparameters={"global_batch_size": 8}, check="off") as run:
        run.start()
        with pytest.raises(MlptoolsError, match="knows none for this benchmark"):
            run.should_evaluate()
