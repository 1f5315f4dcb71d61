import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from wayang_airflow import Configuration, EstimatableCost, PlanBuilder, WayangContext
from wayang_airflow.execution.history.experience import experience_line
from wayang_airflow.ml import train_cost_model

JOBS = [
    lambda data: data.count(),
    lambda data: data.distinct(),
    lambda data: data.map(hash).sort(hash),
    lambda data: data.union(data).limit(3),
    lambda data: data.group_by_key(hash).count(),
]


class Capturing(EstimatableCost):
    def pick_best_execution_plan(self, execution_plans, *earlier):
        self.plans = {"+".join(plan.platforms): plan for plan in execution_plans}
        return super().pick_best_execution_plan(execution_plans)


@pytest.fixture(scope="session")
def candidates():
    """The plans that a cost model is given for `build(plan)`, by their platforms. Spark is only described."""

    def find(build):
        model = Capturing()
        configuration = Configuration({"wayang.core.history.enabled": False}).set_cost_model(model)
        build(PlanBuilder(WayangContext(configuration))).explain()
        return model.plans

    return find


@pytest.fixture(scope="session")
def made_up_log(candidates):
    """Real encodings with times from `time(plan)`, so that the test knows what there is to learn."""
    plans = [
        plan
        for job in JOBS
        for rows in (100, 3000)
        for plan in candidates(
            lambda plan, job=job, rows=rows: job(plan.load_collection(range(rows)))
        ).values()
    ]

    def write(path, time):
        path.write_text("".join(experience_line(plan, time(plan)) + "\n" for plan in plans))
        return path

    return write


@pytest.fixture(scope="session")
def spark_lover(made_up_log, tmp_path_factory):
    """The report of a model that was trained in a world where Spark is quick and the worker slow."""
    folder, chance = tmp_path_factory.mktemp("model"), random.Random(1)
    log = made_up_log(
        folder / "log", lambda p: (40 if "spark" in p.platforms else 900) * chance.uniform(0.9, 1.1)
    )
    return train_cost_model(log, folder / "cost.onnx")


@pytest.fixture
def linear_model(tmp_path):
    """Writes a model as a user would: a weighted sum over the last axis of the first input."""

    def write(weights, tree=False, batch="plans", dtype=np.float32, metadata=None, name="own.onnx"):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        inputs = [helper.make_tensor_value_info("x", kind, [batch, *["nodes"] * tree, len(weights)])]
        constants = [numpy_helper.from_array(np.array(weights, dtype)[:, None], "w")]
        nodes = [helper.make_node("MatMul", ["x", "w"], ["each" if tree else "ms"])]
        if tree:
            inputs.append(helper.make_tensor_value_info("links", TensorProto.INT64, [batch, "nodes", 3]))
            constants.append(numpy_helper.from_array(np.array([1]), "axes"))
            nodes.append(helper.make_node("ReduceSum", ["each", "axes"], ["ms"]))
        graph = helper.make_graph(
            nodes, "own", inputs, [helper.make_tensor_value_info("ms", kind, None)], constants
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        helper.set_model_props(model, metadata or {})
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    return write
