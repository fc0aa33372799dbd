"""Find the models that hold an optimizer's weights, for the weights' names and for how the ranks divide them."""

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from mlptools import parallelism
from mlptools.distributed.ranks import current_group, known_world_size
from mlptools.reproduce.trace_files import Layout
from mlptools.watch.fingerprints import digest, local_shape
from mlptools.watch.weights import ALL_RANKS, replica_groups

_WRAPPERS = re.compile(r"(?<!\w)(module|_orig_mod|_forward_module|_\w+_wrapped_module)\.")
_EXCHANGES = ("send", "recv", "recv_anysource", "alltoall", "alltoall_base")
_DATA_PARALLEL = (
    ("torch.nn.parallel", "DistributedDataParallel"),
    ("torch.distributed.fsdp", "FSDPModule"),
    ("torch.distributed.fsdp", "FullyShardedDataParallel"),
    ("deepspeed", "DeepSpeedEngine"),
)

_exchanges: set[str] = set()  # those that this process has made


def notice_exchanges() -> None:
    """Notice sends and all-to-alls, which are all that shows stages or experts that a script has made by hand."""

    def noticing(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            _exchanges.add(name)
            return method(*args, **kwargs)

        return call

    if group := getattr(torch.distributed, "ProcessGroup", None):
        for name in _EXCHANGES:
            setattr(group, name, noticing(name, getattr(group, name)))


def plain_layout(named: Mapping[Any, Any]) -> Layout:
    """Return the names of some values, and the shapes of the tensors among them."""
    shapes = [
        local_shape(each) if isinstance(each, torch.Tensor) and not each.is_nested else None for each in named.values()
    ]
    return Layout(list(map(str, named)), shapes)


class _Home(NamedTuple):
    """Where a weight lies in the largest model that holds it."""

    model: torch.nn.Module
    place: int
    name: str


class Survey:
    """The models that are alive in this process."""

    def __init__(self) -> None:
        modules = [each for each in parallelism.live_objects(torch.nn.Module) if "_modules" in vars(each)]
        inner = {id(child) for module in modules for child in module._modules.values()}
        self._models = [each for each in modules if id(each) not in inner]
        self._homes: dict[int, _Home] = {}
        # The largest comes last, and wins. torch's `replicate` keeps a second, flat list of a model's weights.
        for model in sorted(self._models, key=_size_of):
            for place, (name, weight) in enumerate(_weights_in(model).items()):
                for each in (weight, getattr(weight, "main_param", weight)):  # Megatron's optimizer updates a copy
                    self._homes[id(each)] = _Home(model, place, name)
        self._replicas_in = functools.cache(_replicas_in)
        self._told_frozen: set[int] = set()

    def layout_of(self, weights: Sequence[Any]) -> tuple[Layout, list[int]]:
        """Return the weights' layout in their models' order, which no grouping changes, and their indices in it."""
        homes = [self._homes.get(id(each)) for each in weights]
        numbers = {id(model): number for number, model in enumerate(self._models_of(weights))}
        places = [(numbers[id(home.model)], home.place) if home else (len(numbers), 0) for home in homes]
        order = sorted(range(len(weights)), key=places.__getitem__)
        names = [_WRAPPERS.sub("", home.name) if home else f"tensor {index}" for index, home in enumerate(homes)]
        replicas = [self._replicas_of(weight, home) for weight, home in zip(weights, homes, strict=True)]
        columns: tuple[Any, ...] = (names, list(map(local_shape, weights)), replicas)
        return Layout(*([column[index] for index in order] for column in columns)), order

    def frozen_beside(self, weights: Sequence[Any]) -> dict[str, Any]:
        """Return the parameters of the weights' models that do not train. Each model's are returned once."""
        models = [each for each in self._models_of(weights) if id(each) not in self._told_frozen]
        self._told_frozen.update(map(id, models))
        named = (each for model in models for each in _weights_in(model).items())
        return {_WRAPPERS.sub("", name): weight for name, weight in named if not weight.requires_grad}

    @functools.cached_property
    def place(self) -> dict[str, Any]:
        """Which replica this rank belongs to, if that is known, and whether a framework shows it to be one."""
        with contextlib.suppress(Exception):  # it looks into other libraries' objects
            if known_world_size() > 1:
                return self._place()
        return {}

    def _place(self) -> dict[str, Any]:
        if state := parallelism.megatron_state():
            replica = state.get_data_parallel_rank() if parallelism.pipeline_stage() == 0 else None
            return {"replica": replica, "is_data_parallel": True}
        if dimensions := parallelism.mesh_dimensions():
            is_known = "context" not in dimensions and parallelism.pipeline_stage() == 0
            return {"replica": parallelism.replica_number() if is_known else None, "is_data_parallel": True}
        if _exchanges or parallelism.may_share_samples(None):
            return {}
        kinds = tuple(parallelism.loaded(*each) for each in _DATA_PARALLEL)
        is_shown = any(isinstance(module, kinds) for model in self._models for module in model.modules())
        return {"replica": current_group().rank, "is_data_parallel": is_shown}

    @functools.cached_property
    def _may_have_shards(self) -> bool:
        return bool("deepspeed" in sys.modules or parallelism.megatron_state() or parallelism.has_unknown_parts(None))

    def _models_of(self, weights: Sequence[Any]) -> list[torch.nn.Module]:
        homes = filter(None, (self._homes.get(id(each)) for each in weights))
        return list({id(home.model): home.model for home in homes}.values())

    def _replicas_of(self, weight: Any, home: _Home | None) -> str | None:
        if known_world_size() == 1:
            return None
        if home:
            group = self._replicas_in(home.model).get(home.name)
        else:
            group = None if parallelism.is_dtensor(weight) or self._may_have_shards else ALL_RANKS
        if group == ALL_RANKS and (_exchanges or (home and "expert" in home.name.lower())):
            return None
        return digest(group) if group else None


def _size_of(model: torch.nn.Module) -> tuple[int, int]:
    names = _weights_in(model)
    return len(names), sum(name.count(".") for name in names)


def _weights_in(model: torch.nn.Module) -> dict[str, Any]:
    """Return a model's parameters by name. It calls none of the model's own code, which may expect to be ready."""
    with contextlib.suppress(Exception):
        named = torch.nn.Module.named_parameters(model)
        return {name: each for name, each in named if not torch.nn.parameter.is_lazy(each)}
    return {}


def _replicas_in(model: torch.nn.Module) -> dict[str, Any]:
    with contextlib.suppress(Exception):  # it looks into other libraries' objects
        return {name: group for name, _, group in replica_groups(model)}
    return {}
