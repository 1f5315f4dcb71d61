"""Trains a cost model, scores it on jobs that it did not see, and publishes it if it does no worse."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from wayang_airflow.api.context import WayangContext, session_of
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import ConfigurationError, explains_misuse
from wayang_airflow.core.extras import require
from wayang_airflow.ml.domain import Domain
from wayang_airflow.ml.model import TREE, VECTOR, Model
from wayang_airflow.ml.plot import scatter_svg
from wayang_airflow.ml.samples import TrainingSample, read_samples
from wayang_airflow.ml.scores import TrainingReport
from wayang_airflow.storage.stores import Location, UrlLike, locate

_FOLDS = 4
_BATCH = 64
# A model that loses to the formulas has learned noise, and is fitted again, held closer to them.
_CAUTIONS = (1, 10, 300)
# Scores this close are the same score.
_TIE = 1.01


@explains_misuse
def train_cost_model(
    experience_file: UrlLike,
    model_file: UrlLike,
    *,
    plot_file: UrlLike | None = None,
    force: bool = False,
    context: WayangContext | None = None,
) -> TrainingReport:
    """Fit the vector and the tree form to logged runs, and write both into `model_file`.

    The file is replaced only if each form does no worse on held-out jobs than the formulas and the model
    that is there, or with `force`. The plot goes beside it. `context` gives the URLs their connections.
    For example, `train_cost_model("experience.log", "cost.onnx").published`.
    """
    for module in ("scipy", "threadpoolctl", "onnx", "onnxruntime"):
        require(module, "ml", "Training a cost model")
    session = session_of(context or WayangContext())
    env = JobEnvironment(session.configuration, session.connections)
    try:
        target = locate(model_file, env)
        beside = Location(target.store, target.key.removesuffix(".onnx") + ".svg")
        plot = locate(plot_file, env) if plot_file else beside
        if len({locate(experience_file, env).url, target.url, plot.url}) < 3:
            raise ConfigurationError("The experience, the model and the plot each need a file of their own.")
        samples, faults = read_samples(experience_file, env)
        if faults:
            env.warn(f"{len(faults):,} damaged lines of experience were left out, such as {faults[0]}.")
        return _train(samples, target, plot, force, env)
    finally:
        env.job_resources.close()


def _train(
    samples: list[TrainingSample], target: Location, plot: Location, force: bool, env: JobEnvironment
) -> TrainingReport:
    jobs = len({sample.job for sample in samples})
    true = [sample.milliseconds for sample in samples]
    estimates = {"formulas": [sample.formula_ms for sample in samples]}
    if (current := _current_model(target, force, env)) is not None:
        estimates |= {f"current {form}": _estimates(current, form, samples) for form in current.forms}
    groups = [sample.job for sample in samples] if jobs > 1 else range(len(samples))
    for caution in _CAUTIONS:
        estimates |= _held_out_estimates(samples, groups, caution)
        errors = {name: typical_error(values, true) for name, values in estimates.items()}
        if max(errors[f"new {VECTOR}"], errors[f"new {TREE}"]) <= errors["formulas"]:
            break
    if jobs > 1 and current is not None and current.jobs.intersection(groups):
        # The current model knows these jobs. Against it, the new one may know their other runs too.
        fair = [number if sample.job in current.jobs else sample.job for number, sample in enumerate(samples)]
        for name, values in _held_out_estimates(samples, fair, caution).items():
            errors[name.replace("new", "retrained")] = typical_error(values, true)

    def does_no_worse(form: str) -> bool:
        new = errors[f"new {form}"]
        if new > errors["formulas"] * _TIE:
            return False
        if current is None:
            return True
        rival = errors[f"current {form if form in current.forms else current.forms[0]}"]
        return min(new, errors.get(f"retrained {form}", new)) <= rival * _TIE

    published = force or all(map(does_no_worse, (VECTOR, TREE)))
    plot.store.put(plot.key, scatter_svg(true, estimates, errors).encode())
    if published:
        target.store.put(target.key, fit_model(samples, caution))
    rounded = {name: round(error, 3) for name, error in errors.items()}
    held_out = "jobs" if jobs > 1 else "runs"
    return TrainingReport(
        published, target.url, plot.url, len(samples), jobs, held_out, rounded, env.warnings
    )


def fit_model(samples: Sequence[TrainingSample], caution: float = 1) -> bytes:
    from wayang_airflow.ml.export import to_onnx
    from wayang_airflow.ml.tree_model import TreeModel
    from wayang_airflow.ml.vector_model import VectorModel

    domain = Domain.of(sample.nodes for sample in samples)
    jobs = {sample.job for sample in samples}
    return to_onnx(VectorModel.fit(samples, caution), TreeModel.fit(samples, caution), domain, jobs)


def typical_error(estimated: Sequence[float], true: Sequence[float]) -> float:
    """The geometric mean of the factors by which the estimates are off."""
    from wayang_airflow.ml.fitting import NOISE_MS

    errors = [abs(math.log((guess + NOISE_MS) / (time + NOISE_MS))) for guess, time in zip(estimated, true)]
    return math.exp(sum(errors) / len(errors))


def _held_out_estimates(
    samples: Sequence[TrainingSample], groups: Sequence[object], caution: float
) -> dict[str, list[float]]:
    """Each run's estimate by a model, exported and loaded as a job would, that saw none of its group."""
    folds = {group: rank % _FOLDS for rank, (group, _) in enumerate(Counter(groups).most_common())}
    found = {form: [0.0] * len(samples) for form in (VECTOR, TREE)}
    for fold in set(folds.values()):
        held = [position for position, group in enumerate(groups) if folds[group] == fold]
        others = [sample for sample, group in zip(samples, groups) if folds[group] != fold]
        model = Model(fit_model(others, caution), "in training")
        for form, estimates in found.items():
            for position, estimate in zip(held, _estimates(model, form, [samples[p] for p in held])):
                estimates[position] = estimate
    return {f"new {form}": estimates for form, estimates in found.items()}


def _estimates(model: Model, form: str, samples: Sequence[TrainingSample]) -> list[float]:
    plans = [sample.nodes for sample in samples]
    found = [
        ms
        for start in range(0, len(plans), _BATCH)
        for ms in model.milliseconds(form, plans[start : start + _BATCH])
    ]
    return [
        sample.formula_ms if model.why_outside(sample.nodes) else ms for sample, ms in zip(samples, found)
    ]


def _current_model(target: Location, force: bool, env: JobEnvironment) -> Model | None:
    """An unusable one, such as a model of an older encoding, is no rival."""
    content = target.store.get(target.key)
    try:
        return Model(content, target.url) if content else None
    except ConfigurationError as error:
        if not (force or target.key.endswith(".onnx")):
            raise ConfigurationError(
                f"{target.url} exists and is no usable cost model, so it was left as it is. "
                'Name a file that ends in ".onnx", or replace this one with force.'
            ) from error
        env.warn(
            f"The new model was compared with the formulas alone. {str(error).partition('. Train one')[0]}."
        )
        return None
