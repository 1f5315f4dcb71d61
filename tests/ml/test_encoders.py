import pytest

from wayang_airflow import PlanError, WayangError
from wayang_airflow.ml import OneHotEncoder, OneHotMappings, OrtTensorEncoder, TreeEncoder, TreeNode
from wayang_airflow.plan import operators as ops


def opaque(x):
    return id(x)


def named(plan):
    return {name: value for name, value in zip(OneHotEncoder.FEATURES, OneHotEncoder.encode(plan)) if value}


def diamond(plan):
    shared = plan.load_collection(range(50)).map(opaque)
    return shared.limit(5).union(shared.limit(7))


def test_the_vector_counts_shapes_platforms_and_rows(candidates):
    plans = candidates(diamond)
    local, spark = named(plans["local"]), named(plans["spark"])
    shapes = {"pipelines": 4, "replicators": 1, "junctions": 1, "dataset": 50}
    rows = {"map/complexity": 2, "limit/input_rows": 100, "limit/output_rows": 12}
    assert local.items() >= {**shapes, **rows, "limit/count/local": 2}.items()
    assert spark.items() >= {**shapes, **rows, "limit/count/spark": 2, "startup/count/spark": 1}.items()
    assert not [name for name in local if "spark" in name]


def test_loops_and_conversions_are_counted(candidates):
    def build(plan):
        looped = (
            plan.load_collection([1]).with_target_platforms("local").repeat(3, lambda data: data.map(opaque))
        )
        return looped.map(opaque).with_target_platforms("spark")

    plan = candidates(build)["local+spark"]
    vector = named(plan)
    assert vector["loops"] == 1
    counted = sum(value for name, value in vector.items() if name.startswith("convert") and "/count/" in name)
    assert counted == len(plan.conversions) > 0
    times = sum(value for name, value in vector.items() if "_ms/" in name)
    assert times == pytest.approx(plan.get_squashed_cost_estimate(), rel=1e-4)


def test_a_shared_operator_is_in_the_tree_once(candidates):
    tree = TreeEncoder(OneHotMappings()).encode(candidates(diamond)["local"])
    kinds = [node.kind for node in tree if node.kind != "conversion"]
    assert kinds == ["startup", "collect", "union", "limit", "map", "load_collection", "limit", "shared"]
    assert TreeNode.from_string(str(tree)) == tree
    assert str(tree).startswith("v1;") and ":" not in str(tree)


def test_the_tensors_hold_each_node_and_its_children(candidates):
    tree = TreeEncoder(OneHotMappings()).encode(candidates(diamond)["spark"])
    values, indexes = OrtTensorEncoder.encode(tree)
    nodes = [None, *tree]
    numbers = {id(node): number for number, node in enumerate(nodes)}
    assert not values[0, 0].any()
    for number, node in enumerate(nodes[1:], 1):
        assert values[0, number].tolist() == pytest.approx(node.encoded)
        assert indexes[0, number].tolist() == [number, numbers[id(node.left)], numbers[id(node.right)]]


def test_a_plan_deeper_than_the_stack_is_encoded():
    tree = TreeNode.from_string(
        "v1" + ";map,local.rows,,1,1,2,5,5,1,1,0,0" * 3000 + ";held,,,0,1,0,0,5,1,1,0,0"
    )
    assert OrtTensorEncoder.encode(tree).indexes.shape == (1, 3002, 3)


def test_every_operator_has_a_position():
    kinds = {cls.KIND for cls in vars(ops).values() if isinstance(cls, type) and hasattr(cls, "KIND")}
    assert kinds - set(OneHotMappings().get_operator_mapping()) == {"page_rank"}  # expanded before planning


def test_what_is_not_a_plan_is_refused():
    with pytest.raises(PlanError, match="takes a PlanImplementation, not str"):
        OneHotEncoder.encode("plan")
    with pytest.raises(WayangError, match="cut short"):
        TreeNode.from_string("v1;map,local.rows,,1,1,2,5,5,1,1,0,0")
