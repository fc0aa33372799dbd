"""Whether runs have the same value for a setting."""

import math

import numpy
import pytest

from mlptools.runlog.same_value import are_different, usual


@pytest.mark.parametrize(
    "values",
    [[], [1, 1.0], [0.9, float(numpy.float32(0.9))], [math.nan, float("nan")], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]],
)
def test_spelling_and_rounding_are_no_difference(values):
    assert not are_different(values)


@pytest.mark.parametrize(
    "values",
    [[1, "1"], [0.9, 0.9, 0.90001], [1_199_872, 1_199_873], [1_199_872.0, 1_199_873.0], [None, 0], [math.nan, 1]],
)
def test_any_other_value_is_one(values):
    assert are_different(values)


def test_the_usual_value_is_the_commonest_however_it_is_spelt():
    assert usual([3, 2, 2.0]) == 2 and usual([[1], [2]]) == [1]
