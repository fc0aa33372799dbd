"""A stand-in for a machine's GPUs and their backend, as torch shows them. Collectives really run, over gloo."""

import torch
import torch.distributed as dist

BACKENDS = {"cuda": "nccl", "xpu": "xccl"}
_init_process_group = dist.init_process_group


class Gpus:
    """Installs itself. Like torch 2.6, it leaves no trace of set_device(0) but that torch is initialised."""

    def __init__(self, kind, count):
        self.kind, self.count = kind, count
        self.current, self.initialized, self.contexts = 0, False, set()
        self.synchronized, self.barriers, self.tensors = [], [], []
        for other in BACKENDS:
            getattr(torch, other).is_available = getattr(torch, other).is_initialized = lambda: False
        module = getattr(torch, kind)
        module.is_available, module.is_initialized = lambda: True, lambda: self.initialized
        module.device_count = lambda: count
        module.memory_reserved = lambda index: 512 * (index in self.contexts)
        for name in ("current_device", "set_device", "get_device_name", "synchronize"):
            setattr(module, name, getattr(self, name))
        torch._C._cuda_hasPrimaryContext = self.contexts.__contains__
        torch.accelerator.is_available = lambda: True
        torch.accelerator.current_accelerator = lambda: torch.device(kind)
        torch.Tensor.to = lambda tensor, device: self._move(torch.device(device)) or tensor
        dist.init_process_group, dist.barrier = self._init_process_group, self._barrier

    def current_device(self):
        self.initialized = True
        return self.current

    def set_device(self, index):
        assert 0 <= index < self.count
        if index != self.current_device():
            self.contexts.add(index)
        self.current = index

    def get_device_name(self, index=None):
        self.initialized = True
        return "stand-in"

    def synchronize(self, index):
        self._use(index)
        self.synchronized.append(index)

    def _use(self, index):
        assert 0 <= index < self.count
        self.initialized = True
        self.contexts.add(index)

    def _move(self, device):
        if device.type != "cpu":
            self._use(self.current if device.index is None else device.index)
        self.tensors.append(str(device))

    def _init_process_group(self, backend, device_id=None, **options):
        assert backend in ("gloo", BACKENDS[self.kind])
        _init_process_group("gloo", **options)
        dist.get_backend = lambda group=None: backend
        if device_id is not None:
            self._use(device_id.index)
            dist.group.WORLD.bound_device_id = device_id

    def _barrier(self, group=None, device_ids=None):
        self.barriers.append(device_ids)
        dist.all_reduce(torch.zeros(1), group=group)
