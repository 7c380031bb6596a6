# %% [markdown]
# # A tour of aamjax
#
# From boxes to a model, into the model, and back out with an algorithm of your choice. This file is
# a script that needs no data. It opens as a notebook in Jupyter (with Jupytext) or VS Code.

# %%
import jax
import matplotlib.pyplot as plt
import numpy as np

import aamjax
from aamjax import lucas_kanade, plots

fish, examples, new = (aamjax.synthetic.generate(n, seed=n) for n in (100, 30, 8))

# %% [markdown]
# ## Construction
#
# It sees the pictures, their boxes, and the shapes of other fish. `fish.shapes` only scores it.

# %%
built = aamjax.construct(fish.images, examples.shapes, fish.boxes, shape_boxes=examples.boxes)
model = built.model
before = aamjax.evaluate(aamjax.starting_shapes(model, fish.images, fish.boxes), fish.shapes)
after = aamjax.evaluate(built.fits.shapes, fish.shapes)
print(f"Mean error: {before.mean:.3f} from the boxes, {after.mean:.3f} after construction")
plots.draw_error_curves(plt.figure().gca(), {"boxes": before.errors, "found": after.errors})

# %% [markdown]
# ## New pictures

# %%
fits = aamjax.fit(model, new.images, new.boxes)
for row, axes in enumerate(plt.subplots(1, 4, figsize=(12, 3))[1]):
    plots.draw_fit(axes, new.images[row], {"fit": fits.shapes[row]})
    axes.set_title(f"Confidence {fits.confidence[row]:.2f}")

# %% [markdown]
# ## A model of grey levels, and fish that it makes up
#
# The found shapes can teach any other model. Here its first shape mode and its first appearance
# component go from -2 to 2 standard deviations.

# %%
recipe = aamjax.recipes.single_level(60, modes=0.9, components=0.9)
grey = aamjax.train(fish.images, built.fits.shapes, recipe=recipe)
level = grey.levels[0]
for amount, axes in zip((-2, -1, 0, 1, 2), plt.subplots(1, 5, figsize=(12, 3))[1], strict=True):
    variances = (level.shape_model.variances, level.appearance.variances)
    picture, points = aamjax.instance(
        level, *(amount * x**0.5 * np.eye(len(x))[0] for x in variances)
    )
    axes.imshow(picture[0], cmap="gray")
    axes.plot(*points.T, ".")
    axes.set_axis_off()

# %% [markdown]
# ## Hessian against regulated steps
#
# A fit of one image is a pure function, so `vmap` makes it a batch.

# %%
crops, axes, costs = aamjax.crops(grey, new.images, fits.shapes + 3), plt.figure().gca(), {}
for name in ("gauss_newton", "regulated"):
    problem = lucas_kanade.prepare(level, aamjax.Algorithm(rule=aamjax.rule_named(name)))
    fit_all = jax.jit(jax.vmap(lucas_kanade.fit, (None, 0, 0)))
    states, history = fit_all(problem, crops.pixels, crops.shapes)
    costs[name] = history.costs.mean(0)
    axes.plot(costs[name], label=name)
axes.set(xlabel="Iteration", ylabel="Mean cost")
axes.legend()
plt.show()
