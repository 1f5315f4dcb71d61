from wayang_airflow import Record

ORDERS = [Record(id=number, city=("Oslo", "Åre", "Bern")[number % 3]) for number in range(12)]


def explained(plan):
    return plan.explanations[-1].to_dict()


def channels(plan):
    return {op["channel"] for op in explained(plan)["operators"]}


def conversions(plan):
    return [(step["from"], step["to"]) for step in explained(plan)["conversions"]]


def held_by(session):
    """The ids of a session's caches, and its views. Those of earlier tests may be collected at any time."""
    views = session._jsparkSession.sessionState().catalog().getTempViewNames().mkString(" ")
    return {*session.sparkContext._jsc.getPersistentRDDs(), *views.split()}
