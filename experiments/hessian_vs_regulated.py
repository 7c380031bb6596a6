"""The comparison of Mercier, Peyras and Dalle, with every step rule, and its future work.

    python -m experiments.hessian_vs_regulated --data=DIR --out=DIR [--rules=NAMES]

DIR holds images with .pts or .asf files. If it has a repeated_labels.csv, the comparison uses the
poster's Mahalanobis error.
"""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

import aamjax
from aamjax import feature_named, rule_named
from aamjax.runtime import use_compilation_cache
from experiments import common
from experiments.poster import comparison, sweeps
from experiments.poster.trials import Sizes, Study, Trial, sizes_of

PARTS = ("comparison", "sizes", "etas", "occlusion")

_PARTS = flags.DEFINE_list(
    "parts", None, "What to run: by default all, or with --rules the comparison."
)
flags.register_validator(
    _PARTS, lambda x: set(x or ()) <= set(PARTS), f"Choose among {', '.join(PARTS)}."
)
_RULES = flags.DEFINE_list("rules", None, "Compare only these, by any name that --rule takes.")
_RULE = flags.DEFINE_multi_string("rule", [], "One more rule: module:name, or optax.NAME:RATE.")
_FEATURE = flags.DEFINE_string("feature", "intensity", "A feature's name, or module:name.")
_N = flags.DEFINE_integer("shape_parameters", 14, "n, with the similarity's four.", lower_bound=4)
_M = flags.DEFINE_integer("components", 25, "m, the appearance parameters.", lower_bound=1)
_PIXELS = flags.DEFINE_integer("pixels", 4000, "N, about.", lower_bound=100)
_ITERATIONS = flags.DEFINE_integer("iterations", 100, "The length of a fit.", lower_bound=1)
_IMAGES = flags.DEFINE_integer("images", 40, "The most images in a group.", lower_bound=1)
_STARTS = flags.DEFINE_integer("starts", 5, "Seeded starts for each image.", lower_bound=1)
_NOISE = flags.DEFINE_float("noise", 0.03, "Deviation of a start's shift, log scale and angle.")


def experiment(out: Path) -> dict[str, Any]:
    quick, seed = common.QUICK.value, common.SEED.value
    study = Study(common.DATA.value, seed, generated=24 if quick else 150)
    base = Sizes(8, 6, 400) if quick else Sizes(_N.value, _M.value, _PIXELS.value)
    iterations = 10 if quick else _ITERATIONS.value
    feature = feature_named(_FEATURE.value)
    standard = aamjax.standard_rules()
    main_rules = {name: standard[name] for name in ("dense_hessian", "gauss_newton", "regulated")}
    own_rules = {name: rule_named(name) for name in _RULE.value}

    def trial(model: aamjax.Model, group: str) -> Trial:
        most, starts = (6, 1) if quick else (_IMAGES.value, _STARTS.value)
        return study.trial(model, group, most, starts, _NOISE.value)

    def timed(model: aamjax.Model, rules: dict[str, aamjax.StepRule], full: bool) -> Any:
        images, starts, _, _ = trial(model, "unknown")
        lengths = (1, 10) if quick else (5, 20, 40) if full else (5, 30)
        return aamjax.time_rules(
            model, images, starts, rules, lengths=lengths, repeats=3 if quick else 7, single=full
        )

    def compared(model: aamjax.Model, on: Trial, rules: Any, times: Any) -> comparison.Results:
        return aamjax.compare_rules(
            model, *on[:3], rules, iterations=iterations, error=on.error, times=times
        )

    @functools.cache
    def at_sizes(sizes: Sizes) -> tuple[Sizes, comparison.Results]:
        model = study.model(sizes, feature)
        rules = {"dense_hessian": main_rules["dense_hessian"]} if quick else main_rules
        times = timed(model, rules, full=False)
        return sizes_of(model), compared(model, trial(model, "unknown"), rules, times)

    model = study.model(base, feature)
    trials = {group: trial(model, group) for group in study.groups}
    results: dict[str, Any] = {"sizes": sizes_of(model)._asdict()}
    if study.repeated:
        picture = aamjax.plots.ellipses(study.repeated[0], study.data.shapes)
        aamjax.plots.save(picture, out / "ellipses.png")
        results["covariances"] = study.repeated[0].covariances
    parts = _PARTS.value or (["comparison"] if _RULES.value else PARTS)
    if "comparison" in parts:
        chosen = {name: standard.get(name) or rule_named(name) for name in _RULES.value or ()}
        rules = (chosen or (main_rules if quick else standard)) | own_rules
        common.say(f"Timing {', '.join(rules)}")
        times = timed(model, rules, full=not quick)
        common.say("Fitting known and unknown objects")
        groups = {group: compared(model, each, rules, times) for group, each in trials.items()}
        results |= comparison.report(out, trials, groups)

    use_compilation_cache()  # Only now, so that the compilation times above are real.
    if "sizes" in parts:
        factors = (1, 2) if quick else (0.5, 1, 1.5, 2)
        results["size_sweep"] = sweeps.over_sizes(out, base, factors, at_sizes)
    if "etas" in parts:
        results["eta_sweep"] = sweeps.over_etas(
            out, model, trials["unknown"], iterations, count=2 if quick else 5
        )
    if "occlusion" in parts:
        steps = {
            n: standard[n] for n in (["regulated"] if quick else ["gauss_newton", "regulated"])
        }
        weights = ("none", "cauchy") if quick else ("none", "huber", "cauchy", "tukey")
        results["occlusion"] = sweeps.under_occlusion(
            out, model, trials["unknown"], iterations, steps, weights, np.random.default_rng(seed)
        )
    return results


if __name__ == "__main__":
    common.run(experiment)
