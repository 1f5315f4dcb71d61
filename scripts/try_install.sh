#!/usr/bin/env bash
# Installs the committed tree into a clean environment outside the checkout, and runs a DAG there.
# Usage: try_install.sh wheel|git PYTHON [REQUIREMENT...]   such as: git python3.13 apache-airflow==3.1.1
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
uv=$root/.venv/bin/uv
form=$1 python=$2
shift 2
# uv reads neither pip's index nor the system's certificates unless it is told to.
index=${PIP_INDEX_URL:-$("$root/.venv/bin/pip" config get global.index-url 2>/dev/null || true)}
if [ -n "$index" ] && [ -z "${UV_DEFAULT_INDEX:-}${UV_INDEX_URL:-}" ]; then export UV_DEFAULT_INDEX=$index; fi
bundle=/etc/ssl/certs/ca-certificates.crt
if [ -z "${SSL_CERT_FILE:-}" ] && [ -f $bundle ]; then export SSL_CERT_FILE=$bundle; fi

place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
cd "$place"

if [ "$form" = wheel ]; then
    git clone --quiet "$root" source
    "$uv" build --quiet --wheel --out-dir dist source
    rm -rf source
    origin=file://$(ls "$place"/dist/*.whl)
else
    origin=git+file://$root
fi
# Airflow 3.1 sets no upper bound on structlog, and imports a name that 25.5 dropped.
case " $* " in *" apache-airflow==3.1."*) set -- "$@" "structlog<25.5" ;; esac
"$uv" venv --quiet --python "$python" env
"$uv" pip install --quiet --python env "wayang-airflow[sql-catalog] @ $origin" "$@"

mkdir dags
cat >dags/installed.py <<'DAG'
from importlib.util import find_spec

from airflow.sdk import dag, task

from wayang_airflow import PlanBuilder, Record, WayangContext, col
from wayang_airflow.provider.plugin import tab_page


@dag
def installed():
    @task.wayang
    def load(plan):
        assert not any(map(find_spec, ("pyspark", "boto3", "azure", "deltalake"))), "not a base install"
        rows = plan.load_collection(range(1000)).map(lambda n: Record(n=n, odd=n % 2))
        rows.write_iceberg_table("warehouse", "tried.numbers", partition_by=["odd"])
        total = plan.read_iceberg_table("warehouse", "tried.numbers").agg(total=col("n").sum())
        assert total.collect()[0].total == 499_500
        assert plan.explanations[0].to_dict()["operators"][1]["translated"]
        assert "<script" in plan.explanations[0].to_html()
        assert "wayang_tries" in tab_page()
        if find_spec("onnxruntime"):
            from wayang_airflow.ml import MachineLearning

            learned = PlanBuilder(WayangContext().with_plugin(MachineLearning.plugin()))
            assert learned.load_collection(range(1000)).count().collect() == [1000]

    load()


installed()
DAG

# No Java, and nothing of the caller's own Airflow.
run() {
    env -i HOME="$place" PATH="$place/env/bin" AIRFLOW_HOME="$place" AIRFLOW__CORE__LOAD_EXAMPLES=False \
        AIRFLOW_CONN_WAREHOUSE="{\"conn_type\": \"iceberg\", \"host\": \"sqlite:///$place/catalog.db\",
            \"extra\": {\"type\": \"sql\", \"warehouse\": \"file://$place/warehouse\"}}" \
        "$@" >log 2>&1 || { tail -40 log; exit 1; }
}
run airflow db migrate
run airflow dags test installed
grep -q "installed.load: succeeded on local" log
echo "Ran from the $form on $(env/bin/python --version), with $("$uv" pip list --quiet --python env |
    grep -E '^(apache-airflow|duckdb|pyarrow) ' | xargs)"
