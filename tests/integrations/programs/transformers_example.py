"""Runs the example in the second argument, changed by the function that the first one names."""

import sys
from pathlib import Path

import torch
import transformers

import mlptools.integrations.transformers  # noqa: F401 (once for both processes of a fork)

SOURCE = Path(sys.argv[2]).read_text()


def fail_by_an_exception():
    transformers.Trainer.training_step = lambda *_: 1 / 0
    exec(SOURCE, {})


def note_the_seed_and_count_the_samples():
    def note(model, _, inputs):
        if model.training:
            seen.extend(inputs["input_ids"])

    example, seen = {}, []
    exec(SOURCE.replace("trainer.train()", ""), example)
    trainer = example["trainer"]
    trainer.model.register_forward_pre_hook(note, with_kwargs=True)
    trainer.train_dataset = example["sequences"](100)
    with open("seeds", "a") as file:
        print(torch.initial_seed(), file=file)
    trainer.train()
    with open("samples", "a") as file:
        print(len(seen), file=file)


globals()[sys.argv[1]]()
