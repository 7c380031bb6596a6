"""Do suggested labels teach more than random ones? Ten and then ten more, against twenty.

    python -m experiments.suggestions --data=DIR --seeds=3 --out=DIR [--sets=snails,mice]

DIR is as for `experiments.objects`. Labels are drawn from prior and train together, and `train`
learns from them. With --tune, the error is that of the images that were not drawn, and not of test.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

import aamjax
from aamjax import Labelled
from experiments import common
from experiments.subsets import joined, named_sets, read_splits, rows_of
from experiments.tables import write_table

_SETS = flags.DEFINE_list("sets", "snails,mice,lips,spines,runners", "Folders in --data.")
_COUNT = flags.DEFINE_integer("count", 10, "The labels of each of the two steps.", lower_bound=2)
_TUNE = flags.DEFINE_bool("tune", False, "Use no test image.")


def trained(labels: Labelled) -> aamjax.Model:
    recipe = replace(common.sized(aamjax.recipes.DEFAULT), folds=0)
    return aamjax.train(*labels, recipe=recipe, seed=common.SEED.value)


def errors(pool: Labelled, test: Labelled) -> dict[str, float]:
    """After random labels, and after as many suggested ones."""
    count, total = _COUNT.value, len(pool.images)
    first = rows_of(pool, rows := aamjax.suggest(pool.images, count))
    more = aamjax.suggest(pool.images, count, model=trained(first), labelled=first)
    chosen = {
        "random": np.random.default_rng(common.SEED.value).permutation(total)[: 2 * count],
        "suggested": np.r_[rows, more],
    }
    if _TUNE.value:
        test = rows_of(pool, np.setdiff1d(np.arange(total), np.concatenate([*chosen.values()])))
    fits = {name: aamjax.fit(trained(rows_of(pool, x)), test.images) for name, x in chosen.items()}
    return {name: aamjax.evaluate(x.shapes, test.shapes).mean for name, x in fits.items()}


def experiment(out: Path) -> dict[str, Any]:
    runs, rows = common.Runs(out), []
    counts = (10, 20, 8) if common.QUICK.value else (20, 100, 60)
    with named_sets(common.DATA.value, _SETS.value, counts, common.SEED.value) as sets:
        for name, folder in sets.items():
            prior, train, test = read_splits(folder)
            pool = joined(prior, train)._replace(boxes=None)
            found = runs.once(name, (_COUNT.value, _TUNE.value), errors, pool, test)
            rows.append({"set": name, **found, "ratio": found["suggested"] / found["random"]})
    rows.append({"set": "mean", "ratio": np.mean([row["ratio"] for row in rows])})
    write_table(out / "suggestions.md", rows)
    return {"rows": rows}


if __name__ == "__main__":
    common.run(experiment)
