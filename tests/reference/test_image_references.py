"""The references of channel norms, prelu, embedding and resampling: what they allow, and what they do not."""

import numpy as np
import pytest

from opconform.cases.catalogue import CATALOGUE
from opconform.reference.record import Call

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def judge_of(name, dtype="float32", **arguments):
    op = CATALOGUE[name]
    given = {key: np.array(each) if isinstance(each, list) else each for key, each in arguments.items()}
    return op.reference.judge(Call(op.defaults | given, {}, np.ones(1)), dtype, dtype, op.allow)


def gradient_status(judge, name, gradient):
    return judge.grade_gradients({name: np.array(gradient, float)}).status


@pytest.mark.parametrize(("lanes", "fails"), [(1, True), (2, True), (1024, False)])
def test_a_constant_image_needs_a_better_mean_than_a_long_running_sum(lanes, fails):
    image = np.full((1, 1, 160, 128), 10.1, np.float32)
    centred = image - image.reshape(lanes, -1).cumsum(1)[:, -1].sum() / image.size
    result = centred / np.sqrt(np.mean(centred**2) + 1e-5)
    grade = judge_of("instance_norm", input=image.astype(float)).grade_value(result)
    assert (grade.status == "fail") == fails


@pytest.mark.parametrize(("slope", "status"), [(0.25, "pass"), (0.6, "pass"), (1, "pass"), (0, "fail")])
def test_the_slope_of_prelu_at_zero_lies_between_its_two_slopes(slope, status):
    judge = judge_of("prelu", input=[-1.0, 0, 1], weight=[0.25])
    assert gradient_status(judge, "input", [0.25, slope, 1]) == status


def test_a_gradient_that_is_no_derivative_of_the_look_up_is_still_judged():
    judge = judge_of(
        "embedding", input=[0, 1, 1], weight=[[1.0], [2]], padding_idx=0, scale_grad_by_freq=True
    )
    statuses = [gradient_status(judge, "weight", each) for each in ([[0], [1]], [[1], [1]], [[0], [2]])]
    assert statuses == ["pass", "fail", "fail"]


def test_a_nearest_pixel_is_open_only_at_an_edge_that_float32_cannot_place():
    def fails(size, place, pixel):
        judge = judge_of("interpolate", input=[[[1.0, 2]]], size=size)
        result = judge.value.copy()
        result[..., place] = pixel
        return judge.grade_value(result).status == "fail"

    assert not fails(6, 3, 1)  # 3 * (1 / 3)
    assert fails(6, 4, 1) and fails(4, 2, 1)


@pytest.mark.parametrize(
    ("copies", "width", "first"), [("", 2, 3.5), ("axis", 4, 5), ("image", 4, 3.5), ("image", 2, 5)]
)
def test_each_reading_of_a_scale_factor_that_keeps_a_length(copies, width, first):
    image = np.tile([[0.0], [5]], (1, 1, 1, width))
    result = CATALOGUE["interpolate"].reference.numpy(image, None, 1.25, "bilinear", copies=copies)
    assert result[0, 0, 1, 0] == pytest.approx(first)


@pytest.mark.parametrize(("positions", "fails"), [(np.float32, False), (np.float16, True)])
def test_positions_need_the_digits_of_float32(positions, fails):
    row = np.random.default_rng(0).standard_normal(300)
    places = np.arange(701, dtype=positions) * positions(299 / 700)
    judge = judge_of("interpolate", input=row[None, None], size=701, mode="linear", align_corners=True)
    assert (judge.grade_value(np.interp(places, np.arange(300), row)).status == "fail") == fails


@pytest.mark.parametrize(("x", "fails"), [(0.0, False), (-0.125, True)])
def test_only_a_halfway_point_may_take_the_other_pixel(x, fails):
    judge = judge_of("grid_sample", input=[[[[1.0, 2]]]], grid=[[[[x, 0]]]], mode="nearest")
    assert (judge.grade_value(np.full((1, 1, 1, 1), 2.0)).status == "fail") == fails


@pytest.mark.parametrize(("result", "fails"), [(-1.0, False), (77.0, True)])
def test_a_coarse_point_may_read_any_pixel_but_nothing_outside_the_image(result, fails):
    image = np.cos(np.arange(4096.0)).reshape(1, 1, 1, -1)
    judge = judge_of("grid_sample", "float16", input=image, grid=[[[[0.5, 0]]]])
    assert (judge.grade_value(np.full((1, 1, 1, 1), result)).status == "fail") == fails
