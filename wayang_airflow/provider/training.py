"""The operator that trains the cost model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseOperator

from wayang_airflow.core.errors import ConfigurationError


class WayangTrainCostModelOperator(BaseOperator):
    """Trains a cost model from logged runs, and publishes it if it does no worse on held-out jobs.

    Its return value holds `published`, the `errors` of the new model, the current one and the formulas,
    and the URL of the plot.

    >>> WayangTrainCostModelOperator(
    ...     task_id="train",
    ...     experience_file="s3://lake@wayang/experience/",
    ...     model_file="s3://lake@wayang/cost.onnx",
    ... )

    :param experience_file: the log; by default `wayang.ml.experience.file`.
    :param model_file: the model to replace; by default `wayang.ml.model.file`.
    :param plot_file: where the scores are drawn; by default beside the model.
    :param wayang_conn_id: a `wayang` connection with those properties; `wayang_default` if there is one.
    """

    template_fields: Sequence[str] = ("experience_file", "model_file", "plot_file", "wayang_conn_id")
    ui_color = "#d7f0ec"

    def __init__(
        self,
        *,
        experience_file: str | None = None,
        model_file: str | None = None,
        plot_file: str | None = None,
        wayang_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.experience_file = experience_file
        self.model_file = model_file
        self.plot_file = plot_file
        self.wayang_conn_id = wayang_conn_id

    def execute(self, context: Any) -> dict[str, Any]:
        from wayang_airflow.core.properties import learning
        from wayang_airflow.execution.history.experience import experience_url
        from wayang_airflow.ml import train_cost_model
        from wayang_airflow.provider.hook import WayangHook

        wayang = WayangHook(self.wayang_conn_id).get_conn()
        model_file = self.model_file or learning.MODEL_FILE.read(wayang.configuration)
        if model_file is None:
            raise ConfigurationError(
                f"Task {self.task_id} needs model_file, or the property {learning.MODEL_FILE.key}."
            )
        experience_file = self.experience_file or experience_url(wayang.configuration)
        report = train_cost_model(experience_file, model_file, plot_file=self.plot_file, context=wayang)
        self.log.info("%s", report)
        return report.to_dict()
