import multiprocessing
import random
from pathlib import Path

import pytest

from wayang_airflow import FunctionError, PlanBuilder, TextFileSink, WayangContext
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.execution.history.experience import append_line
from wayang_airflow.ml import MLContext, TreeNode, train_cost_model
from wayang_airflow.ml.samples import parse_line, read_samples
from wayang_airflow.ml.trees import tensors_of
from wayang_airflow.ml.vectors import vector_of

SAMPLE = Path(__file__).parent / "samples" / "v1.log"


def test_a_job_logs_its_true_counts_and_none_of_its_values(tmp_path):
    plan = PlanBuilder(MLContext({"wayang.ml.experience.file": tmp_path / "a" / "log"}), "secret")
    plan.load_collection(["secret"] * 7 + ["b"] * 3).filter(lambda word: word == "secret").with_name(
        "secret"
    ).collect()
    [line] = (tmp_path / "a" / "log").read_text().splitlines()
    logical, chosen, milliseconds = line.split(":")
    assert "local" not in logical and "local" in chosen and "secret" not in line and int(milliseconds) > 0
    assert [node.kind for node in TreeNode.from_string(logical)] == ["collect", "filter", "load_collection"]
    assert [node.output_rows for node in parse_line(line).logical] == [7, 7, 10]


def test_only_jobs_that_ran_well_are_logged(tmp_path):
    properties = {"wayang.ml.experience.file": tmp_path / "log"}
    numbers = PlanBuilder(MLContext(properties)).load_collection([0])
    numbers.explain()
    with pytest.raises(FunctionError):
        numbers.map(lambda n: 1 / n).collect()
    for context in (
        MLContext({**properties, "wayang.ml.experience.enabled": "false"}),
        WayangContext(properties),
    ):
        PlanBuilder(context).load_collection([0]).collect()
    assert not (tmp_path / "log").exists()


def test_execute_runs_the_pending_sinks(tmp_path):
    plan = PlanBuilder()
    plan.load_collection(["a"]).write_to(TextFileSink(tmp_path / "out.txt"))
    assert MLContext({"wayang.ml.experience.file": tmp_path / "log"}).execute(plan)[0]["rows"] == 1
    assert (tmp_path / "out.txt").read_text() == "a\n" and (tmp_path / "log").read_text().count("\n") == 1


def test_a_log_that_cannot_be_written_is_a_warning(tmp_path):
    (tmp_path / "file").touch()
    plan = PlanBuilder(MLContext({"wayang.ml.experience.file": tmp_path / "file" / "log"}))
    assert plan.load_collection([1]).collect() == [1]
    assert "experience was not logged" in plan.explanations[0].to_dict()["warnings"][0]


def test_many_processes_append_whole_lines_after_a_torn_one(tmp_path):
    (tmp_path / "log").write_text("torn")

    def append(letter):
        for _ in range(20):
            append_line(tmp_path / "log", letter * 20_000, JobEnvironment())

    writers = [multiprocessing.get_context("fork").Process(target=append, args=letter) for letter in "abcd"]
    for action in ("start", "join"):
        for writer in writers:
            getattr(writer, action)()
    assert sorted((tmp_path / "log").read_text().splitlines()) == sorted(
        [c * 20_000 for c in "abcd"] * 20 + ["torn"]
    )


def test_the_stored_sample_opens():
    samples, faults = read_samples(SAMPLE, JobEnvironment())
    assert (len(samples), faults) == (4, [])


def test_a_damaged_line_is_refused_or_can_be_encoded():
    chance, lines, refused = random.Random(6), SAMPLE.read_text().splitlines(), 0
    pieces = [
        ":",
        ";",
        ",",
        "",
        "-1",
        "nan",
        "inf",
        "1e999",
        "9" * 30,
        "2",
        "\0",
        "٣",
        "v2",
        " ",
        "1e+18",
        ".",
    ]
    for _ in range(1500):
        line = chance.choice(lines)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(line) + 1)
            line = line[:at] + chance.choice(pieces) + line[at + chance.choice([0, 1, 1, 40]) :]
        try:
            sample = parse_line(line)
        except ValueError:
            refused += 1
            continue
        assert 0 <= sample.milliseconds < 1e12 and all(0 <= x < 1e30 for x in vector_of(sample.nodes))
        assert tensors_of([sample.nodes]).indexes.max() == len(sample.nodes)
    assert 500 < refused < 1500


@pytest.mark.servers
def test_on_an_object_store_each_run_is_an_object(s3_bucket):
    experience, model = f"{s3_bucket.url}/experience", f"{s3_bucket.url}/cost.onnx"
    with MLContext({"wayang.ml.experience.file": experience}, s3_bucket.connections) as context:
        for rows in (1, 10, 100):
            PlanBuilder(context).load_collection(range(rows)).count().collect()
        assert len(s3_bucket.keys("experience/")) == 3
        assert train_cost_model(experience, model, force=True, context=context).runs == 3
    assert s3_bucket.keys("cost") == ["cost.onnx", "cost.svg"]
