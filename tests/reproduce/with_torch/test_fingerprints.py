"""Fingerprints, and the samples that go with them."""

import dataclasses
import itertools
import sys

import pytest
import torch

from mlptools.reproduce.differences import relative_difference
from mlptools.watch.fingerprints import SAMPLE_SIZE, fingerprints, read
from tests.helpers import run, script, succeeded
from tests.simulated import machine


def of(*values):
    return [each.fingerprint for each in read(values)]


@pytest.mark.parametrize("piece", [7, 2**19])
def test_a_fingerprint_depends_on_values_and_not_on_their_layout(piece, monkeypatch):
    monkeypatch.setattr("mlptools.watch.fingerprints._PIECE_ELEMENTS", piece)
    tensor = torch.arange(120.0).reshape(2, 3, 4, 5)
    others = [tensor.flip(0), tensor.reshape(6, 20), tensor.bfloat16(), tensor > 9, tensor[0, 0, 0, 0], tensor[:0]]
    others += [
        -tensor,
        tensor.double(),
        tensor.to(torch.float8_e4m3fn),
        tensor * 1j,
        tensor.to_sparse(),
        tensor[..., :1, 1],
    ]
    alike = of(tensor, tensor.to(memory_format=torch.channels_last), torch.nn.Parameter(tensor), others[-1].clone())
    assert len({*alike[:3]}) == 1 and of(*others)[-1] == alike[3]
    assert len({None, alike[0], *of(*others)}) == len(others) + 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.uint8])
def test_any_one_or_two_bits_and_any_exchange_change_it(dtype):
    tensor = torch.arange(1, 5).to(dtype)
    bits = range(8 * tensor.nbytes)
    changed = []
    for flipped in [*zip(bits), *itertools.combinations(bits[7::8], 2)]:
        changed.append(own := tensor.clone())
        for bit in flipped:
            own.view(torch.uint8)[bit // 8] ^= 1 << bit % 8
    changed += [tensor[list(order)] for order in itertools.permutations(range(4))]
    assert len(set(of(*changed))) == len({each.view(torch.uint8).numpy().tobytes() for each in changed})


def test_of_an_unknown_object_only_the_arrays_count():
    class Graph:
        def __init__(self, nodes):
            self.nodes, self.address, self.itself = torch.tensor(nodes), id(self), self

    Box = dataclasses.make_dataclass("Box", ["nodes"], slots=True)
    for kind in (Graph, lambda nodes: Box(torch.tensor(nodes))):
        first, same, other = of(kind([1]), kind([1]), kind([2]))
        assert first == same != other


def test_what_shows_no_values_gets_no_fingerprint():
    freed = torch.ones(3)
    freed.untyped_storage().resize_(0)
    assert fingerprints({"meta": torch.ones(1, device="meta"), "freed": freed, "opaque": object()}) == {}


def test_a_sample_is_small_and_spread_over_rows_and_columns():
    (reading,) = read([torch.arange(2.0**20).view(1024, 1024)], with_samples=True)
    rows, columns = zip(*(divmod(each, 1024) for each in reading.sample), strict=True)
    assert len(set(rows)) == len(set(columns)) == SAMPLE_SIZE and max(rows) > 1000


def test_the_size_of_a_difference():
    nan, inf = float("nan"), float("inf")
    assert relative_difference([3, 4, nan, -inf], [3, 3, nan, -inf]) == pytest.approx(0.2)
    assert relative_difference([0.0], [2.0]) == 1
    assert [relative_difference([1.0], other) for other in ([1.0], [nan], [inf], [])] == [None] * 4


def test_only_sums_and_the_sample_leave_the_device():
    source = """
        import torch
        from torch.overrides import TorchFunctionMode
        from mlptools.watch.fingerprints import read
        class Counting(TorchFunctionMode):
            copied = 0
            def __torch_function__(self, function, types, args=(), kwargs=None):
                result = function(*args, **(kwargs or {}))
                if isinstance(result, list) or getattr(result, "is_cpu", False):
                    self.copied += len(result) if isinstance(result, list) else result.numel()
                return result
        weights = torch.randn(1500, 1000)
        on_device = weights.cuda()
        with Counting() as counting:
            reading = read([on_device], with_samples=True)
        assert reading == read([weights], with_samples=True) and 128 < counting.copied < 300, counting.copied
    """
    succeeded(run(sys.executable, script(source), env=machine("cuda")))
