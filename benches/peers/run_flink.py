"""Flink SQL in streaming mode, on an in-process cluster. No Python is on the data path."""

import os
import shutil
from pathlib import Path

from pyflink.common import Configuration
from pyflink.table import EnvironmentSettings, TableEnvironment

from common import JOBS, JVM_ARGS, THREADS, Task, main

ADDRESSES = (
    "rest.address",
    "rest.bind-address",
    "jobmanager.rpc.address",
    "jobmanager.bind-host",
    "taskmanager.host",
    "taskmanager.bind-host",
)
CONFIG = dict.fromkeys(ADDRESSES, "127.0.0.1") | {
    "parallelism.default": str(THREADS),
    "pipeline.object-reuse": "true",
    "state.backend.type": "hashmap",
    "taskmanager.memory.managed.size": "512m",  # holds the local window pre-aggregation
    "table.local-time-zone": "UTC",
    "table.optimizer.agg-phase-strategy": "TWO_PHASE",
}


def windowed(window: str, key: str, aggregates: str) -> str:
    return f"""SELECT window_start, window_end, {key}, {aggregates} FROM TABLE({window})
               GROUP BY window_start, window_end, {key}"""


def tumble(minutes: int) -> str:
    return f"TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '{minutes}' MINUTE)"


def slide(table: str) -> str:
    hop = f"HOP(TABLE {table}, DESCRIPTOR(ts), INTERVAL '5' MINUTE, INTERVAL '10' MINUTE)"
    return windowed(hop, "word", "count(*)")


# Keeps the first row to arrive. Quicker than window deduplication, but it never frees a key.
DISTINCT = """
    SELECT id, ts, user_id, word, `value` FROM (
        SELECT *, row_number() OVER (
            PARTITION BY id, CAST(ts AS TIMESTAMP(3)) ORDER BY proctime()
        ) AS n
        FROM events
    ) WHERE n = 1"""
SESSION = "SESSION(TABLE events PARTITION BY user_id, DESCRIPTOR(ts), INTERVAL '5' MINUTE)"

QUERIES = {
    "tumble": windowed(tumble(1), "word", "count(*), sum(`value`), max(`value`)"),
    "slide": slide("events"),
    "dedup": DISTINCT,
    "dedup_slide": slide("distinct_events"),
    "session": windowed(SESSION, "user_id", "count(*), sum(`value`)"),
    "wide": windowed(tumble(10), "user_id", "count(*), sum(`value`)"),
}


def stage(task: Task) -> Path:
    """Joins the files into one ordered log per reader, like the partitions of a topic.

    The file source hands out files in no particular order, and a reader that took a late
    file first would move its watermark past all the others.
    """
    folder = task.work / "input"
    folder.mkdir()
    for number, file in enumerate(task.files):
        with file.open("rb") as source, (folder / str(number % THREADS)).open("ab") as log:
            if task.format == "csv":
                source.readline()  # Flink's CSV format has no header
            shutil.copyfileobj(source, log)
    os.sync()
    return folder


def run(task: Task) -> float:
    os.environ.update(JVM_ARGS=f"{JVM_ARGS} -Xmx12g", FLINK_LOG_DIR=str(task.work))
    # Or else PyFlink opens a Python worker port on every interface, though no job uses one.
    os.environ.update(_python_worker_execution_mode="process")
    config = Configuration.from_dict(CONFIG)
    settings = EnvironmentSettings.new_instance().in_streaming_mode().with_configuration(config)
    flink = TableEnvironment.create(settings.build())
    if task.format == "csv":  # which has no ISO timestamp option
        time = "iso STRING, ts AS CAST(replace(iso, 'T', ' ') AS TIMESTAMP(3))"
        format = "'format' = 'csv', 'csv.disable-quote-character' = 'true'"
    else:
        time = "ts TIMESTAMP(3)"
        format = "'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601'"
    result = ", ".join(f"`{name}` {type}" for name, type in JOBS[task.job].items())
    for statement in (
        f"""CREATE TABLE events (
                id BIGINT, {time}, user_id BIGINT, word STRING, `value` BIGINT,
                WATERMARK FOR ts AS ts - INTERVAL '10' MINUTE
            ) WITH ('connector' = 'filesystem', 'path' = '{stage(task)}', {format})""",
        f"CREATE VIEW distinct_events AS {DISTINCT}",
        f"""CREATE TABLE results ({result.replace("TIMESTAMP", "TIMESTAMP(3)")})
            WITH ('connector' = 'filesystem', 'path' = '{task.output}', 'format' = 'csv')""",
    ):
        flink.execute_sql(statement)
    job = flink.execute_sql(f"INSERT INTO results {QUERIES[task.job]}").get_job_client()
    # Flink's own figure, which leaves out planning and the start of the cluster.
    return float(job.get_job_execution_result().result().get_net_runtime()) / 1000


if __name__ == "__main__":
    main(run)
