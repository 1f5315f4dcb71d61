import contextlib
import random

import pytest

from wayang_airflow import Configuration, ConfigurationError, LoadProfileEstimator, WayangContext, WayangError
from wayang_airflow.core import machine, properties


def test_an_unknown_key_suggests_the_nearest():
    with pytest.raises(ConfigurationError, match=r'Did you mean "wayang\.local\.threads"'):
        Configuration({"wayang.local.thread": 2})


def test_wayangs_spelling_of_directory_is_accepted():
    configuration = Configuration({"wayang.core.explain.directrory": "out"})
    assert configuration.get_property("wayang.core.explain.directory") == "out"
    assert configuration.get_property("spark.master", "none") == "none"


@pytest.mark.parametrize(
    ("text", "size"), [("2GB", 2 * 10**9), ("2g", 2 << 30), ("1.5 MiB", 3 << 19), (900, 900)]
)
def test_sizes(text, size):
    assert machine.job_memory(Configuration({"wayang.local.memory": text})) == size


@pytest.mark.parametrize(
    ("key", "value"),
    [("wayang.local.memory", "lots"), ("wayang.local.threads", 0), ("wayang.core.translate", "maybe")],
)
def test_an_unfit_value_is_refused_when_it_is_set(key, value):
    with pytest.raises(ConfigurationError, match=f"{key} must be"):
        Configuration().set_property(key, value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_properties_file_as_editors_save_it(tmp_path, encoding, line_end):
    lines = [
        "# für Jörg",
        "wayang.core.platforms = local,\\",
        "   spark",
        "",
        "spark.app.name: é\\u00e9\\=x  ",
    ]
    (tmp_path / "p").write_bytes(line_end.join(lines).encode(encoding))
    assert dict(Configuration.load(tmp_path / "p").items()) == {
        "wayang.core.platforms": "local,spark",
        "spark.app.name": "éé=x",
    }
    (tmp_path / "p").write_bytes(line_end.join(lines).encode("latin-1"))
    with pytest.raises(ConfigurationError, match="Save it as UTF-8"):
        Configuration.load(tmp_path / "p")


def test_an_error_in_a_file_names_its_line(tmp_path):
    (tmp_path / "p").write_text("spark.a=1\n\nwayang.local.threads=many\n")
    with pytest.raises(ConfigurationError, match=r"p, line 3: wayang\.local\.threads"):
        Configuration.load(tmp_path / "p")


def test_a_context_keeps_its_own_copy():
    shared = Configuration()
    WayangContext(shared).configuration.set_property("wayang.core.run-key", "mine")
    assert shared.get_property("wayang.core.run-key") is None


def test_a_secret_property_is_not_shown():
    assert "hunter22" not in repr(Configuration({"spark.hadoop.fs.s3a.secret.key": "hunter22"}))


def test_the_containers_limits_are_respected(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text("1000000\n")
    assert (machine.available_cores(tmp_path), machine.available_memory(tmp_path)) == (1, 1_000_000)


def test_a_load_formula_adds_up_its_parts():
    load = LoadProfileEstimator(
        '{"in":2,"out":1,"cpu":"${2700*in1 + 0*out0}","net":"${125000}","overhead":5}'
    )
    assert load.milliseconds([7, 2000], [1], cores=2) == pytest.approx(1 + 1 + 5)


@pytest.mark.parametrize(
    "cpu", ["${__import__('os')}", "${in0.real}", "${[1][0]}", "${in1}", "${1 +}", "9" * 2000]
)
def test_a_load_formula_is_only_arithmetic(cpu):
    with pytest.raises(ConfigurationError, match="load formula"):
        LoadProfileEstimator({"in": 1, "out": 1, "cpu": cpu})


def gibberish(chance, parts):
    return "".join(chance.choices(parts, k=chance.randint(0, 9)))


def test_only_our_errors_come_out_of_load_formulas():
    chance, accepted = random.Random(1), 0
    parts = [*"()+-*/%^,. \0\né", "in0", "out0", "in9", "min", "ln(", "sqrt(", "1e308", "9", "0", "1j", "'a'"]
    for _ in range(5000):
        text = gibberish(chance, parts)
        with contextlib.suppress(WayangError):
            assert LoadProfileEstimator(chance.choice([text, {"cpu": text}])).milliseconds([3], [0]) >= 0
            accepted += 1
    assert accepted > 20


def test_only_our_errors_come_out_of_properties(tmp_path):
    chance, accepted = random.Random(2), 0
    parts = [*"=: \\\n\r#!,.-_\0\xff²", "\\u12", "\\ud800", "9" * 30, "1", "gb", "true", "nan", "{", ".load"]
    for _ in range(1500):
        text = chance.choice([*properties.KNOWN, "wayang.a.b.load"]) + "=" + gibberish(chance, parts)
        (tmp_path / "p").write_bytes(
            text.encode(chance.choice(["utf-8", "latin-1", "utf-16"]))[: chance.randint(1, 99)]
        )
        with contextlib.suppress(WayangError):
            accepted += bool(list(Configuration.load(tmp_path / "p").items()))
    assert accepted > 20
