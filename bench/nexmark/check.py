"""Compares the results of a query with DuckDB's.

Arguments: the folder of the input, the file of the results, and the query. Files are JSON lines.
"""

import sys
from pathlib import Path

import duckdb

DATED_BIDS = """
    CREATE VIEW dated_bids AS SELECT *,
        strftime(epoch_ms(date_time), '%Y-%m-%d') AS day,
        strftime(epoch_ms(date_time), '%H:%M') AS minute
    FROM bids"""


def differences(inputs: Path, results: Path, query: str) -> list[str]:
    """Says what one side has that the other lacks."""
    database = duckdb.connect()
    for file in inputs.glob("*.jsonl"):
        database.read_json(str(file)).create_view(file.stem)
    database.execute(DATED_BIDS)
    database.execute(f"CREATE TABLE expected AS {query}")
    expected = database.table("expected")
    if len(expected) == 0:
        return ["the query has no results on so little input"]
    columns = dict(zip(expected.columns, map(str, expected.types), strict=True))
    database.execute(
        "CREATE TABLE given AS FROM read_json(?, columns = ?)", [str(results), columns]
    )
    found = []
    for what, has, lacks in [("missing", "expected", "given"), ("wrong", "given", "expected")]:
        rows = database.sql(f"FROM {has} EXCEPT ALL FROM {lacks}")
        if count := len(rows):
            found.append(f"{count} rows are {what}, such as {rows.limit(1).fetchall()}")
    return found


if __name__ == "__main__":
    wrong = differences(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
    sys.exit("\n".join(wrong) or 0)
