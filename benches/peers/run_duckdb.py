"""DuckDB: a batch ceiling, and the reference for every other engine's result."""

from pathlib import Path

import duckdb

from common import EVENT, THREADS, Task, main, timed


def floor(minutes: int) -> str:
    return f"time_bucket(INTERVAL {minutes} MINUTE, ts)"


def tumble(minutes: int, key: str, aggregates: str) -> str:
    return f"""
        SELECT start, start + INTERVAL {minutes} MINUTE, * EXCLUDE start
        FROM (SELECT {floor(minutes)} AS start, {key}, {aggregates} FROM events GROUP BY ALL)"""


def slide(source: str) -> str:
    """Counts 5-minute panes, then adds each pane to its two windows."""
    return f"""
        SELECT pane - back AS start, start + INTERVAL 10 MINUTE, word, sum(n)::BIGINT
        FROM (SELECT {floor(5)} AS pane, word, count(*) AS n FROM {source} GROUP BY ALL),
             (VALUES (INTERVAL 0 MINUTE), (INTERVAL 5 MINUTE)) AS shifts(back)
        GROUP BY start, word"""


DEDUP = "SELECT DISTINCT ON (id, ts) * FROM events"

# A pane as long as the gap cannot hold two sessions, so only panes need sorting.
# As in Spark, events exactly one gap apart share a session.
SESSION = f"""
    WITH panes AS (
        SELECT user_id, min(ts) AS lo, max(ts) + INTERVAL 5 MINUTE AS hi,
               count(*) AS n, sum(value)::BIGINT AS total
        FROM events GROUP BY user_id, {floor(5)}
    ), marked AS (
        SELECT *, CASE WHEN lo <= lag(hi) OVER by_user THEN NULL ELSE lo END AS opens
        FROM panes WINDOW by_user AS (PARTITION BY user_id ORDER BY lo)
    ), labelled AS (
        SELECT *, last_value(opens IGNORE NULLS) OVER by_user AS start
        FROM marked WINDOW by_user AS (PARTITION BY user_id ORDER BY lo ROWS UNBOUNDED PRECEDING)
    )
    SELECT start, max(hi), user_id, sum(n)::BIGINT, sum(total)::BIGINT
    FROM labelled GROUP BY user_id, start"""

QUERIES = {
    "tumble": tumble(1, "word", "count(*), sum(value)::BIGINT, max(value)"),
    "slide": slide("events"),
    "dedup": DEDUP,
    "dedup_slide": slide(f"({DEDUP})"),
    "session": SESSION,
    "wide": tumble(10, "user_id", "count(*), sum(value)::BIGINT"),
}


def connect(work: Path) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(
        config={
            "threads": THREADS,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
            "temp_directory": str(work / "spill"),
        }
    )
    db.execute("SET enable_progress_bar = false")
    return db


def scan(paths: list[Path], format: str, columns: dict[str, str]) -> str:
    files = [str(path) for path in paths]
    # Times with no zone are quicker to work on.
    naive = ", ".join(
        f"make_timestamp(epoch_us({name})) AS {name}" if type == "TIMESTAMP" else name
        for name, type in columns.items()
    )
    return {
        "csv": f"read_csv({files}, columns = {columns}, header = true, auto_detect = false)",
        "json": f"read_json({files}, columns = {columns}, format = 'newline_delimited')",
        "parquet": f"(SELECT {naive} FROM read_parquet({files}))",
    }[format]


def export(db: duckdb.DuckDBPyConnection, query: str, folder: Path) -> float:
    """The seconds that it takes to write the query's result."""
    return timed(
        lambda: db.execute(f"COPY ({query}) TO '{folder}' (FORMAT csv, PER_THREAD_OUTPUT)")
    )


def run(task: Task) -> float:
    db = connect(task.work)
    db.execute(f"CREATE VIEW events AS FROM {scan(task.files, task.format, EVENT)}")
    return export(db, QUERIES[task.job], task.output)


if __name__ == "__main__":
    main(run)
