"""Trains the optimizer's cost model each week, from the runs that tasks have logged.

Any task logs its runs once it has the two `wayang.ml.experience` properties, best set in the `wayang`
connection. The first task here logs a few, so that the example has something to learn from. To use the
model, set `wayang.ml.model.file` to what the second task publishes.
"""

from airflow.sdk import dag, task
from samples import LAKE, python_manual

from wayang_airflow import WayangTrainCostModelOperator

EXPERIENCE = f"{LAKE}/cost_model/experience/"
LOG_EVERY_RUN = {
    "wayang.ml.experience.enabled": True,
    "wayang.ml.experience.file": EXPERIENCE,
    "wayang.core.reoptimize": False,  # a job that changes its plan midway is not logged
}


@dag(schedule="@weekly", doc_md=__doc__, tags=["wayang"])
def retrain_cost_model():
    @task.wayang(config=LOG_EVERY_RUN)
    def log_some_runs(plan):
        for most in (1_000, 10_000, 100_000):
            words = plan.read_text_file(python_manual()).flat_map(str.split).limit(most)
            words.count().collect()
            words.distinct().count().collect()
            words.sort(len).limit(1).collect()

    log_some_runs() >> WayangTrainCostModelOperator(
        task_id="train", experience_file=EXPERIENCE, model_file=f"{LAKE}/cost_model/cost.onnx"
    )


retrain_cost_model()
