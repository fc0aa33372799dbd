"""mlptools reproduce --against, on two versions of a job."""

import pytest

from tests.reproduce.with_torch.answers import line, place, reproduce, unchanged
from tests.warm import warm_torchrun

LOSS = "mllog().event('loss', round(loss.item(), 4))"
REGROUPED = "optimizer = torch.optim.SGD([{'params': model[n].parameters()} for n in (2, 0)], lr=0.1, momentum=0.9)"


def against(other, *options, status=None, **common):
    return reproduce(
        "--against", line(unchanged(**common | other)), *options, "--", *unchanged(**common), status=status
    )


@pytest.mark.parametrize(
    "other", [{"optimizer": REGROUPED}, {"model": "model = torch.compile(model, backend='eager')"}]
)
def test_a_change_that_keeps_the_numbers(other):
    answer = against(other, "--seed", 5, "--steps", 50, start="steps = None")
    assert answer["answer"] == "With seed 5, the commands agree bit for bit over 50 steps on 1 rank."
    assert (answer["steps"], answer["seed_matters"], answer["first_difference"]) == (50, None, None)


@pytest.mark.parametrize(
    ("other", "where", "relative"),
    [
        ({"backward": "if step == 25: model[2].weight.grad *= 1.001"}, (25, "gradients", "2.weight"), 1e-3),
        ({"model": "model.bfloat16()", "batch": "points = points.bfloat16()"}, (0, "weights", "0.weight"), 2e-3),
        ({"batch": "optimizer.param_groups[0]['weight_decay'] = 0.1 * (step > 1)"}, (2, "weights", "0.weight"), 1e-2),
    ],
)
def test_a_change_is_placed_and_measured(other, where, relative):
    answer = against(other, start="steps = 30")
    assert place(answer) == (0, *where) and answer["first_difference"]["relative"] == pytest.approx(relative, rel=0.5)


def test_a_change_outside_the_sample_is_found_and_gets_no_size():
    answer = against({"backward": "model[0].weight.grad[0, 1] += 1"}, model="model = nn.Sequential(nn.Linear(4, 999))")
    assert place(answer) == (0, 0, "gradients", "0.weight") and answer["first_difference"]["relative"] is None


def test_gradients_of_another_scale_are_said_to_leave_the_weights_alone():
    answer = against({"forward": "loss = loss * 4", "ready": "optimizer.param_groups[0]['lr'] /= 4"})
    assert (
        place(answer)[2] == "gradients"
        and "the weights themselves agree bit for bit over 6 steps" in answer["notes"][0]
    )


def test_only_the_steps_of_both_are_claimed():
    answer = against({"start": "steps = 4"}, update=LOSS)
    assert "over 4 steps" in answer["answer"] and "the command took 6 steps, and the other 4" in answer["notes"]


def test_an_evaluation_may_differ_where_the_weights_do_not():
    answer = against({"end": "mllog().event('eval_accuracy', 0.5)"}, end="mllog().event('eval_accuracy', 1.0)")
    assert place(answer) == (0, None, "record", "eval_accuracy") and answer["first_difference"]["relative"] == 0.5


def test_weights_of_other_shapes_are_compared_by_the_logs():
    spare = {"model": "model.spare = nn.Parameter(torch.ones(3))"}
    same = against(spare, update=LOSS)
    assert same["answer"].startswith(
        "The commands' optimizers hold weights of other shapes, so only their logged results are"
    )
    assert same["ok"] and same["steps"] == 0 and "bit for bit" not in same["answer"]
    assert "nothing to compare" in against(spare, start="mllog().event('max_sequence_length', 8)", status=2)["answer"]


def test_other_ranks_are_compared_by_the_logs():
    update = f"os.environ.get('RANK') == '1' or {LOSS}"
    other = unchanged(warm_torchrun(), update=update, batch="points *= 2")
    answer = reproduce("--own-ranks", "--against", line(other), "--", *unchanged(update=update))
    assert "other ranks (1 and 2), so only" in answer["answer"] and place(answer) == (0, None, "record", "loss")
