"""Jobs whose loaders come from Accelerate, with and without a fault."""

import accelerate
from accelerate.data_loader import SeedableRandomSampler
from torch.utils.data import DataLoader
from watched_jobs import job, main


def accelerated(seedable, size=1001, **options):
    options["use_seedable_sampler"] = seedable
    if hasattr(accelerate, "DataLoaderConfiguration"):
        options = {"dataloader_config": accelerate.DataLoaderConfiguration(**options)}
    return accelerate.Accelerator(cpu=True, **options).prepare(DataLoader(range(size), 8, shuffle=True))


@job()
def accelerates_usual_sampler(run, rank):
    for size in (5, 10, 1001):
        for options in ({}, {"even_batches": False}, {"split_batches": True}, {"dispatch_batches": True}):
            run.watch(loader=accelerated(False, size, **options))


@job()
def accelerates_seedable_sampler_with_a_data_seed(run, rank):
    original = SeedableRandomSampler.__init__
    run.watch(loader=accelerated(True, data_seed=run.seed))
    run.start()
    run.stop()
    run.close()
    assert SeedableRandomSampler.__init__ is original


@job()
def seedable_sampler_before_the_clock(run, rank):
    batches = accelerated(True)
    run.watch(loader=batches)
    run.start()


@job()
def seedable_sampler_on_the_clock(run, rank):
    run.start()
    accelerated(True)
    accelerated(True)


main()
