"""A target that holds a column as text goes on getting the file's own spelling."""

import pyarrow as pa

from tests.storage.write.targets import APPENDABLE, on


@on(*APPENDABLE)
def test_a_daily_append_of_a_column_that_now_reads_as_numbers(attempt, target, tmp_path):
    earlier = pa.table({"amount": ["1,000.00"], "day": ["12/24/2024"], "n": [1]})
    target.write(attempt("day 1").load_collection(earlier))
    (tmp_path / "day2.csv").write_text('amount,day,n\n"1,250.50",12/25/2024,"2,000"\nn/a,12/26/2024,3\n')
    target.write(attempt("day 2").read_csv(tmp_path / "day2.csv"))
    assert target.column("amount") == ["1,000.00", "1,250.50", "n/a"]
    assert target.column("day") == ["12/24/2024", "12/25/2024", "12/26/2024"]
    assert target.column("n") == [1, 3, 2000]
