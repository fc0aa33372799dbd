"""One job for each trainer, with no formula and no benchmark's name in it, serves every benchmark."""

import os

import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader

from tests.every_benchmark import SUBJECTS, Job, for_each
from tests.helpers import OFFLINE, matrix
from tests.integrations.with_torch.under_lightning import QUIET

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

# These take thousands of a trainer's steps. The plain loop runs them in every round, and the others cover each round.
LONG = {"flux1", "gpt_oss_20b", "llama31_8b"}
LATEST = {each.benchmark: each for each in SUBJECTS}
# Parts of an epoch, whole epochs, skipped evaluations, every batch, and a rule's constraints.
ONE_FOR_EACH_SCHEDULE = {"dlrm_dcnv2", "retinanet", "llama2_70b_lora", "deepseekv3_671b", "qwen35_397b_grpo"}
every_benchmark = for_each(
    [
        each if each.benchmark in ONE_FOR_EACH_SCHEDULE and each is LATEST[each.benchmark] else matrix(each)
        for each in SUBJECTS
        if each.benchmark not in LONG or each is LATEST[each.benchmark]
    ]
)


class Ranges(BatchSampler):
    """Gives batches of tens of thousands without a step of Python for each sample."""

    def __iter__(self):
        return (self.sampler[start : start + self.batch_size] for start in range(0, len(self.sampler), self.batch_size))


class Zeros:
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitems__(self, indices):
        return {"x": torch.zeros(1).expand(len(indices)), "labels": torch.zeros(1).expand(len(indices))}


def loader(size, batch_size):
    return DataLoader(Zeros(size), batch_sampler=Ranges(range(size), batch_size, False), collate_fn=dict)


@every_benchmark
def test_under_lightning(subject, messages):
    lightning = pytest.importorskip("lightning.pytorch", reason="needs Lightning")
    from mlptools.integrations.lightning import MLPerfCallback

    class Module(lightning.LightningModule):
        samples = 0

        def training_step(self, batch, index):
            self.samples += len(batch["x"])
            return self.weight.sum()

        def validation_step(self, batch, index):
            self.log("val_loss", job.accuracy(self.samples), batch_size=1)

        def configure_optimizers(self):
            return job.optimizer(self.parameters())

    job, module = Job(subject), Module()
    module.weight = torch.nn.Parameter(torch.ones(1))
    callback = MLPerfCallback(job.benchmark, follow_schedule=True, watch=False, **job.options)
    clipping = job.settings.get("opt_gradient_clip_norm")
    trainer = lightning.Trainer(callbacks=callback, max_epochs=-1, gradient_clip_val=clipping, **QUIET)
    trainer.fit(module, loader(job.settings["train_samples"], job.batch_size), loader(1, 1))
    job.assert_accepted()
    assert messages == []


@every_benchmark
def test_under_transformers(subject, messages):
    os.environ.update(OFFLINE)
    transformers = pytest.importorskip("transformers", reason="needs Transformers")
    from mlptools.integrations.transformers import MLPerfCallback

    class Model(torch.nn.Linear):
        samples = 0

        def forward(self, x, labels):
            self.samples += len(x) * self.training
            return {"loss": self.weight.sum() if self.training else torch.tensor(job.accuracy(self.samples))}

    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return loader(job.settings["train_samples"], job.batch_size)

    job, model = Job(subject), Model(1, 1)
    callback = MLPerfCallback(job.benchmark, follow_schedule=True, watch=False, **job.options)
    options = {
        "use_cpu": True,
        "report_to": "none",
        "disable_tqdm": True,
        "save_strategy": "no",
        "logging_strategy": "no",
    }
    options |= {
        "max_steps": job.settings.get("max_steps", 100_000),
        "max_grad_norm": job.settings.get("opt_gradient_clip_norm", 0),
    }
    optimizer = job.optimizer(model.parameters())
    optimizers = optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1)
    arguments = transformers.TrainingArguments("out", **options)
    Trainer(
        model, arguments, eval_dataset=[{"x": 0.0, "labels": 0.0}], optimizers=optimizers, callbacks=[callback]
    ).train()
    job.assert_accepted()
    assert messages == []
