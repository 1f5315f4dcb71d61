from benchmarks.choices import scoring


def case(local, mixed, first, second):
    estimates = {"formulas": {"local": local * 2, "local+spark": mixed * 2}}
    forced = {"local": local, "local+spark": mixed}
    return {"forced": forced, "first": (first, "local"), "second": (second, "local"), "estimates": estimates}


def test_a_choice_is_right_within_a_tenth_or_300_ms():
    report = scoring.report({"short": case(0.1, 1, 0.35, 0.1), "long": case(30, 10, 11.5, 10.9)}, None)
    for row in (
        "Right on the first run | 1 of 2",
        "without the 0.3 s | 0 of 2",
        "Right on the second run | 2 of 2",
        "Right by always staying local | 1 of 2",
        "Right by the formulas | 2 of 2 (100%); error 2.00×",
        "against the best | 1.09×",
        "3.0× faster (long)",
    ):
        assert row in report
