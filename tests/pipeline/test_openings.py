"""Construction with parts of one's own, with float images, and in double precision."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from numpy.testing import assert_allclose, assert_array_equal

import aamjax
from aamjax import recipes
from aamjax.io.fingerprint import fingerprint
from tests.helpers import SMALL, error

pytestmark = pytest.mark.usefixtures("unoptimised")

QUICK = replace(SMALL, stages=SMALL.stages[:1], cascade=aamjax.CascadePlan((), 0))


def build(fish, new_fish, recipe, **more):
    inputs = {"shapes": new_fish.shapes, "boxes": fish.boxes, "shape_boxes": new_fish.boxes}
    return aamjax.construct(fish.images, **inputs, recipe=recipe, **more)


def test_the_recipes_algorithm_is_what_the_stages_fit_with(fish, new_fish):
    still = aamjax.StepRule(lambda _: None, lambda system, _: (0 * system.gradient(), None))
    built = build(fish, new_fish, QUICK.with_algorithm(aamjax.Algorithm(rule=still)))
    starts = aamjax.starting_shapes(built.model, fish.images, fish.boxes)
    assert_allclose(built.fits.shapes, starts, atol=0.01)


def test_a_stage_is_logged_moves_no_label_and_is_resumed_only_if_it_is_unchanged(
    fish, new_fish, tmp_path
):
    def shifted(by):
        def shift(context, state):
            return state._replace(shapes=state.shapes + by)

        labels = aamjax.Labelled(fish.images[:3], fish.shapes[:3])
        return build(
            fish,
            new_fish,
            replace(QUICK, stages=(shift,)),
            labelled=labels,
            checkpoint=tmp_path / "c",
        )

    one, two = shifted(1.0), shifted(2.0)
    assert [done.kind for done in one.model.about.rounds] == ["shift"]
    assert_array_equal(two.fits.shapes[:3], fish.shapes[:3])
    assert (two.fits.shapes[3:] > one.fits.shapes[3:]).all()
    with pytest.raises(aamjax.InputError, match="must return a state"):
        build(fish, new_fish, replace(QUICK, stages=(lambda _, state: state.shapes,)))


def test_a_grey_feature_with_weights_is_never_given_colour_and_is_saved_with_them(fish, tmp_path):
    def mixed(matrix, image):
        return jnp.einsum("oi,ihwt->ohwt", matrix, image.reshape(1, *image.shape[1:]))

    feature = Partial(mixed, np.float32([[1], [-2]]))
    model = aamjax.train(*fish, recipe=recipes.single_level(20, 2, 3, feature))
    aamjax.save_model(model, tmp_path / "m.aam")
    (matrix,) = jax.tree.leaves(
        aamjax.load_model(tmp_path / "m.aam", mixed).levels[0].frame.feature
    )
    assert matrix.tolist() == [[1], [-2]]


def test_counts_may_be_shares_of_the_variance(fish):
    level = aamjax.train(*fish, recipe=recipes.single_level(20, 0.8, 0.9)).levels[0]
    variances, rest = np.asarray(level.appearance.variances), level.appearance.residual
    assert variances[:-1].sum() < 0.9 * (variances.sum() + rest) <= variances.sum()
    every = aamjax.shape.learn_shape_model(fish.shapes).model.variances.sum()
    assert level.shape_model.variances[:-1].sum() < 0.8 * every <= level.shape_model.variances.sum()
    with pytest.raises(aamjax.InputError, match="whole number"):
        recipes.single_level(20, 2.5)


def test_mapping_a_recipe_reaches_its_regression_plans():
    changed = SMALL.mapped(
        lambda x: replace(x, ridge=7) if isinstance(x, aamjax.RegressionPlan) else x
    )
    assert changed.cascade.blocks[0].ridge == changed.stages[3].cascade.blocks[0].ridge == 7


def test_the_last_of_many_float_channels_is_enough_for_a_construction(fish, new_fish, tmp_path):
    def hidden(images):
        return [
            np.dstack([*[np.full(x.shape[:2], 40.0)] * 5, aamjax.read_image(x) / -30])
            for x in images
        ]

    built = build(fish._replace(images=hidden(fish.images)), new_fish, SMALL)
    aamjax.save_model(built.model, tmp_path / "m.aam")
    model = aamjax.load_model(tmp_path / "m.aam")
    assert (
        error(aamjax.fit(model, hidden(new_fish.images), new_fish.boxes).shapes, new_fish.shapes)
        < 0.035
    )
    with pytest.raises(aamjax.InputError, match="has 3 channels"):
        aamjax.fit(model, new_fish.images, new_fish.boxes)


def test_a_thin_plate_spline_and_a_non_linear_regressor_are_saved_whole(fish, new_fish, tmp_path):
    view = aamjax.Whole(28, aamjax.features.soft_gradients, warp=aamjax.warp.thin_plate_spline)
    block = aamjax.RegressionPlan(view, 8, (0.02,) * 3, learner=aamjax.regression.random_features)
    recipe = replace(
        SMALL, cascade=aamjax.CascadePlan((block,), 600), levels=(aamjax.LevelPlan(view, 12, 8),)
    )
    aamjax.save_model(aamjax.train(*fish, recipe=recipe), tmp_path / "m.aam")
    fits = aamjax.fit(aamjax.load_model(tmp_path / "m.aam"), new_fish.images, new_fish.boxes)
    assert error(fits.shapes, new_fish.shapes) < 0.02


def test_a_learner_that_spoils_the_basis_gives_no_model(fish):
    plan = replace(SMALL.levels[-1], learner=lambda _, guess: replace(guess, basis=2 * guess.basis))
    with pytest.raises(aamjax.InputError, match="not orthonormal"):
        aamjax.train(*fish, recipe=replace(QUICK, levels=(plan,)))


def test_a_stage_may_return_jax_arrays(fish, new_fish):
    def converted(context, state):
        return state._replace(shapes=jnp.asarray(state.shapes), costs=jnp.asarray(state.costs))

    def first(stage):
        return build(fish, new_fish, replace(QUICK, stages=(stage, *QUICK.stages))).fits.shapes

    assert_array_equal(first(converted), first(lambda context, state: state))


@pytest.mark.parametrize("resolution", [None, 18], ids=["final view", "private view"])
def test_a_stage_that_keeps_its_pca_resumes_to_the_same_model(fish, new_fish, tmp_path, resolution):
    plan = QUICK.levels[0]
    plan = replace(plan, view=replace(plan.view, resolution=resolution or plan.view.resolution))

    def learn(context, state):
        weights = np.ones(len(state.shapes))
        _, guesses = aamjax.learn_level(context, plan, state.shapes, weights, state.guesses)
        return state._replace(guesses=guesses)

    recipe = replace(QUICK, stages=(learn, learn))
    whole, resumed = (build(fish, new_fish, recipe, checkpoint=tmp_path / "c") for _ in range(2))
    assert_array_equal(*(x.model.levels[0].appearance.basis for x in (whole, resumed)))


@pytest.mark.parametrize(("cost", "passes"), [(1.0, 2), (None, 4)])
def test_a_repeat_settles_on_a_stages_cost_or_says_why_not(fish, new_fish, caplog, cost, passes):
    def still(context, state):
        return context.record("still", state, state.shapes, cost)

    built = build(fish, new_fish, replace(QUICK, stages=(aamjax.Repeat((still,), 4, 0.5),)))
    assert len(built.model.about.rounds) == passes
    assert ("cannot settle" in caplog.text) == (cost is None)
    with pytest.raises(aamjax.InputError, match="cannot hold another"):
        aamjax.Repeat((aamjax.Repeat((still,), 2),), 2)


@pytest.mark.parametrize(
    "source",
    [
        "BY = {}\ndef stage(shapes): return list(map(lambda x: x + BY, shapes))",
        "def stage(shapes, *, by={}): return shapes + by",
    ],
)
def test_a_stage_is_known_by_all_the_values_that_it_uses(source):
    def known_as(value):
        exec(source.format(value), names := {})
        return fingerprint(names["stage"])

    assert known_as(1) == known_as(1) != known_as(2)


def test_an_image_with_its_channels_last_is_refused_by_the_core(model, crops):
    with pytest.raises(ValueError, match="channels last"):
        aamjax.fit_crop(aamjax.make_fitter(model), crops[0][0].transpose(1, 2, 0), crops[1][0])


def test_the_precision_of_a_context_reaches_every_batch(model, new_fish):
    def precision():
        images, boxes = new_fish.images[:2], new_fish.boxes[:2]
        return aamjax.fit(model, images, boxes, history=True, iterations=1).history.costs.dtype

    assert precision() == np.float32
    with jax.enable_x64():
        assert precision() == np.float64


@pytest.fixture
def double_precision():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


def test_construction_and_fitting_work_in_double_precision(
    fish, new_fish, model, double_precision, tmp_path
):
    aamjax.save_model(build(fish, new_fish, SMALL).model, tmp_path / "m.aam")
    built = aamjax.load_model(tmp_path / "m.aam")
    assert built.levels[0].appearance.basis.dtype == np.float64
    for each, most in ((built, 0.035), (model, 0.012)):
        assert (
            error(aamjax.fit(each, new_fish.images, new_fish.boxes).shapes, new_fish.shapes) < most
        )


@pytest.mark.parametrize("setting", [{"priors": False}, {"robust": aamjax.robust.tukey}])
def test_every_rule_steps_in_double_precision(model, crops, double_precision, setting):
    for rule in aamjax.standard_rules().values():
        fitter = aamjax.make_fitter(
            model, aamjax.Algorithm(aamjax.variants.SIMULTANEOUS, rule, **setting)
        )
        assert (
            jax.eval_shape(aamjax.fit_crop, fitter, crops[0][0], crops[1][0]).shape.dtype
            == np.float64
        )
