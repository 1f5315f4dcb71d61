"""`wayang train`: makes an ONNX cost model from logged runs."""

from __future__ import annotations

import argparse
from typing import Any

from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.core.properties import learning

#: The exit status when the new model does worse, and so is not published.
NOT_PUBLISHED = 3


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "train",
        help="make an ONNX cost model from logged runs",
        description=f"Publishes it if it does no worse on held-out jobs, or exits with {NOT_PUBLISHED}.",
    )
    parser.add_argument(
        "experience", metavar="EXPERIENCE", nargs="?", help="default: wayang.ml.experience.file"
    )
    parser.add_argument("model", metavar="MODEL", nargs="?", help="default: wayang.ml.model.file")
    parser.add_argument("--config", metavar="FILE", help="a .properties file")
    parser.add_argument("--plot", metavar="SVG", help="where to draw the scores; default: beside the model")
    parser.add_argument("--force", action="store_true", help="publish whatever the scores are")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from wayang_airflow.execution.history.experience import experience_url
    from wayang_airflow.ml import train_cost_model

    configuration = Configuration.load(arguments.config) if arguments.config else Configuration()
    model = arguments.model or learning.MODEL_FILE.read(configuration)
    if model is None:
        raise ConfigurationError("Name the model to write: wayang train EXPERIENCE MODEL.")
    experience = arguments.experience or experience_url(configuration)
    report = train_cost_model(experience, model, plot_file=arguments.plot, force=arguments.force)
    print(report)
    return 0 if report.published else NOT_PUBLISHED
