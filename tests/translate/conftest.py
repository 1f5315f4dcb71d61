import pytest


@pytest.fixture
def duckdb_plan(make_plan):
    return make_plan("local", properties={"wayang.core.channels": "local.arrow"})


@pytest.fixture(params=["local.arrow", pytest.param("spark.dataset", marks=pytest.mark.spark)])
def sql_engine(request):
    return request.param


@pytest.fixture
def sql_plan(make_plan, sql_engine):
    return make_plan(sql_engine.partition(".")[0], properties={"wayang.core.channels": sql_engine})


@pytest.fixture
def python_calls(monkeypatch):
    """The arguments of every call that this process makes to a user's real function."""
    from wayang_airflow.platforms.rows.calls import UserFunction

    calls, open_function = [], UserFunction.open

    def open_counted(self):
        function = open_function(self)
        if not self.operator_id and "cost model" in self.place:
            return function
        return lambda *args: (calls.append(args), function(*args))[1]

    monkeypatch.setattr(UserFunction, "open", open_counted)
    return calls
