"""Find weights that should be equal on several ranks, and are not."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from mlptools.distributed.ranks import current_group
from mlptools.distributed.torch_group import live_distributed
from mlptools.parallelism import has_unknown_parts, is_dtensor, megatron_state, ranks_along
from mlptools.text import clip, listing
from mlptools.watch.fingerprints import digest, fingerprints

ALL_RANKS = "all"  # hold copies of a weight, for all that shows

_MOST_SETS = 8
_NAME_DIGITS = 4
_SHARD_MARKS = ("_fsdp_flattened", "_is_flat_param", "ds_id")  # of the first FSDP, and of DeepSpeed's ZeRO-3

Sets = dict[str, dict[str, str]]  # the parameters' fingerprints, under a key that is equal on the ranks that share them


def replicated_weights(model: torch.nn.Module) -> Sets:
    """Return the parameters of which other ranks should hold exact copies."""
    by_group: dict[Any, dict[str, Any]] = {}
    for name, parameter, group in replica_groups(model):
        if group:
            by_group.setdefault(group, {})[name] = parameter
    sets = {}
    for group, named in list(by_group.items())[:_MOST_SETS]:
        names = sorted(named)
        # Pipeline stages with other names or shapes get keys of their own.
        key = digest([group, [(name, tuple(named[name].shape), named[name].dtype) for name in names]])
        sets[key] = fingerprints({name: named[name] for name in names})
    return sets


def summary(sets: Sets) -> dict[str, tuple[str, int]]:
    """Return what a rank tells the others: each set's fingerprint and size."""
    return {key: (digest(named), len(named)) for key, named in sets.items()}


def split_weights(summaries: Sequence[dict[str, Any]], own: Sets) -> Iterator[str]:
    """Describe the first two ranks whose copies differ. Then all ranks meet once more, to learn the names."""
    first_ranks: dict[str, int] = {}
    for rank, sets in enumerate(summaries):
        for key, (fingerprint, size) in sets.items():
            first = first_ranks.setdefault(key, rank)
            if summaries[first][key][0] != fingerprint:
                yield (
                    f"weights that should be equal on ranks {first} and {rank} differ "
                    f"({_differing_names(own.get(key, {}), size, first, rank)}); build the model inside the run, "
                    "without per_rank=True, or call watch() after DDP or a checkpoint has made them equal"
                )
                return


def _differing_names(own: dict[str, str], size: int, first: int, second: int) -> str:
    texts = current_group().gather("".join(each[:_NAME_DIGITS] for each in own.values()), size=_NAME_DIGITS * size + 2)
    pairs = zip(texts[first], texts[second], strict=True)
    places = sorted({index // _NAME_DIGITS for index, (one, other) in enumerate(pairs) if one != other})
    names = list(own)  # of which a rank of another stage has none
    return listing([clip(names[place]) for place in places], most=3) if own else f"{len(places)} of {size} parameters"


def replica_groups(model: torch.nn.Module) -> Iterator[tuple[str, Any, Any]]:
    """Yield each parameter with a value that is equal on the ranks that hold copies of it, or None if none is known."""
    named = dict(model.named_parameters())
    of_ddp, usual, megatron = _under_ddp(model), _usual_replica_group(model), megatron_state()
    for name, parameter in named.items():
        is_split = getattr(parameter, "tensor_model_parallel", False)
        if is_dtensor(parameter):
            yield name, parameter, _replicas(parameter)
        elif _is_own(parameter):
            continue
        elif megatron:
            place = megatron.get_tensor_model_parallel_rank() if is_split else None
            yield name, parameter, ("Megatron", megatron.get_pipeline_model_parallel_rank(), place)
        elif not is_split:
            yield name, parameter, of_ddp.get(id(parameter), usual)


def _is_own(parameter: Any) -> bool:
    """Tell whether a parameter is a shard or an expert of this rank's, or has no values that can be read."""
    return (
        torch.nn.parameter.is_lazy(parameter)
        or type(parameter.data) is not torch.Tensor
        or any(hasattr(parameter, mark) for mark in _SHARD_MARKS)
        or getattr(parameter, "is_gtp_weight_remat", False)  # a shard of Megatron's
        or getattr(parameter, "allreduce", True) is False  # an expert, under Megatron and DeepSpeed
    )


def _replicas(dtensor: Any) -> tuple[int, ...] | None:
    replicated = [index for index, each in enumerate(dtensor.placements) if each.is_replicate()]
    ranks = ranks_along(dtensor.device_mesh, replicated)
    return ranks if len(ranks) > 1 else None


def _under_ddp(model: torch.nn.Module) -> dict[int, tuple[int, ...] | None]:
    """Return the ranks that DDP keeps each parameter equal on, by its id, and None for those that it leaves alone."""
    groups: dict[int, tuple[int, ...] | None] = {}
    for module in model.modules():  # a wrapper comes before what it wraps
        if isinstance(module, torch.nn.parallel.DistributedDataParallel):
            ranks = tuple(live_distributed().get_process_group_ranks(module.process_group))
            groups |= dict.fromkeys(map(id, module.parameters()), ranks)
        if ignored := set(getattr(module, "_ddp_params_and_buffers_to_ignore", ())):
            groups |= {id(each): None for name, each in module.named_parameters() if name in ignored}
    return groups


def _usual_replica_group(model: torch.nn.Module) -> Any:
    """Return a plain parameter's replicas: the mesh of the DTensors beside it, else all ranks if that is sure."""
    neighbour: Any = next(filter(is_dtensor, model.parameters()), None)
    if neighbour is not None:
        return tuple(neighbour.device_mesh.mesh.flatten().tolist())
    return None if has_unknown_parts(model) else ALL_RANKS
