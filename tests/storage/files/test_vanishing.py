import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wayang_airflow import Configuration, EstimatableCost, PlanBuilder, WayangContext
from wayang_airflow.storage.stores import MissingFile

pytestmark = pytest.mark.usefixtures("parquet_in_duckdb")


@pytest.mark.parametrize("engine", ["local.arrow", "local.rows"])
def test_a_file_that_goes_after_planning_is_reported_as_missing(tmp_path, engine):
    class Deleting(EstimatableCost):
        def pick_best_execution_plan(self, execution_plans, *earlier):
            (tmp_path / "1.parquet").unlink()
            return execution_plans[0]

    for number in range(2):
        pq.write_table(pa.table({"n": [number]}), tmp_path / f"{number}.parquet")
    settings = Configuration({"wayang.core.platforms": "local", "wayang.core.channels": engine})
    with pytest.raises(MissingFile, match=r"1\.parquet"):
        PlanBuilder(WayangContext(settings.set_cost_model(Deleting()))).read_parquet(tmp_path).collect()
