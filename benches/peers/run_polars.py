"""Polars, lazy, on its streaming engine: a batch ceiling."""

import os
from collections.abc import Callable

from common import THREADS, Task, main, timed

os.environ["POLARS_MAX_THREADS"] = str(THREADS)

import polars as pl  # noqa: E402  (the thread pool is sized on import)

SCHEMA = {
    "id": pl.Int64,
    "ts": pl.String,
    "user_id": pl.Int64,
    "word": pl.String,
    "value": pl.Int64,
}
COUNT = pl.len().alias("count")
SUM = pl.col("value").sum().alias("sum")
MAX = pl.col("value").max().alias("max")


def floor(minutes: int) -> pl.Expr:
    return pl.col("ts").dt.truncate(f"{minutes}m").alias("start")


def span(minutes: int) -> pl.Expr:
    return pl.duration(minutes=minutes, time_unit="ms")


def with_end(windows: pl.LazyFrame, minutes: int) -> pl.LazyFrame:
    end = (pl.col("start") + span(minutes)).alias("end")
    return windows.select("start", end, pl.exclude("start"))


def tumble(events: pl.LazyFrame, minutes: int, key: str, *aggregates: pl.Expr) -> pl.LazyFrame:
    return with_end(events.group_by(floor(minutes), key).agg(aggregates), minutes)


def slide(events: pl.LazyFrame) -> pl.LazyFrame:
    """Counts 5-minute panes, then adds each pane to its two windows."""
    panes = events.group_by(floor(5), "word").agg(COUNT)
    both = panes.with_columns(pl.concat_list("start", pl.col("start") - span(5))).explode("start")
    return with_end(both.group_by("start", "word").agg(pl.col("count").sum()), 10)


def dedup(events: pl.LazyFrame) -> pl.LazyFrame:
    return events.unique(["id", "ts"], keep="any")


def session(events: pl.LazyFrame) -> pl.LazyFrame:
    """A pane as long as the gap cannot hold two sessions, so only panes need sorting."""
    ts, user, lo, hi = pl.col("ts"), pl.col("user_id"), pl.col("lo"), pl.col("hi")
    panes = events.group_by(user, floor(5)).agg(COUNT, SUM, lo=ts.min(), hi=ts.max())
    opens = (user != user.shift()) | (lo > hi.shift() + span(5))
    return (
        panes.sort(user, lo)
        .group_by(opens.fill_null(True).cum_sum().alias("session"))
        .agg(lo.min(), hi.max(), user.first(), pl.col("count", "sum").sum())
        .select(lo, hi + span(5), user, "count", "sum")
    )


QUERIES: dict[str, Callable[[pl.LazyFrame], pl.LazyFrame]] = {
    "tumble": lambda events: tumble(events, 1, "word", COUNT, SUM, MAX),
    "slide": slide,
    "dedup": dedup,
    "dedup_slide": lambda events: slide(dedup(events)),
    "session": session,
    "wide": lambda events: tumble(events, 10, "user_id", COUNT, SUM),
}


def scan(task: Task) -> pl.LazyFrame:
    if task.format == "parquet":
        return pl.scan_parquet(task.files).with_columns(pl.col("ts").dt.replace_time_zone(None))
    reader = pl.scan_csv if task.format == "csv" else pl.scan_ndjson
    # A fixed-width pattern parses far quicker than a Datetime column in the schema.
    ts = pl.col("ts").str.to_datetime("%Y-%m-%dT%H:%M:%S.%3f", time_unit="ms", cache=False)
    return reader(task.files, schema=SCHEMA).with_columns(ts)


def run(task: Task) -> float:
    task.output.mkdir()
    query, path = QUERIES[task.job](scan(task)), task.output / "result.csv"
    return timed(lambda: query.sink_csv(path, maintain_order=False, engine="streaming"))


if __name__ == "__main__":
    main(run)
