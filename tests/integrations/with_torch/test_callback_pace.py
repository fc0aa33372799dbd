"""A short training under either callback gives a pace, with no further code."""

import os
import time

import pytest

import mlptools
from tests.helpers import LOG, OFFLINE, is_of_pace
from tests.integrations.with_torch import under_lightning, under_transformers
from tests.integrations.with_torch.under_lightning import QUIET

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

STEP_SECONDS = 0.1  # longer than the gaps between a run's first records, so that each step has one


def assert_five_steps_give_a_pace():
    assert [each.meta("samples_count") for each in mlptools.read_log(LOG) if is_of_pace(each)] == [4, 8, 12, 16, 20]
    side = mlptools.compare_runs(LOG, LOG).sides[0]
    assert side.progress_so_far == 20 and side.projected_minutes and side.noise is not None
    assert side.throughput < 4.1 / STEP_SECONDS


def test_under_lightning():
    lightning = pytest.importorskip("lightning.pytorch", reason="needs Lightning")
    module = under_lightning.new_module(lightning, on_before_backward=lambda *_: time.sleep(STEP_SECONDS))
    trainer = lightning.Trainer(callbacks=under_lightning.new_callback(check="off"), max_steps=5, **QUIET)
    trainer.fit(module, under_lightning.loader(400))
    assert_five_steps_give_a_pace()


def test_under_transformers():
    os.environ.update(OFFLINE)
    pytest.importorskip("transformers", reason="needs Transformers")
    model, callback = under_transformers.Model(), under_transformers.new_callback()
    model.register_forward_hook(lambda *_: time.sleep(STEP_SECONDS))
    options = {"max_steps": 5, "eval_strategy": "no"}
    under_transformers.new_trainer(callback, model, under_transformers.samples(400), **options).train()
    assert_five_steps_give_a_pace()
