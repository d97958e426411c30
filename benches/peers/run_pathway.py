"""Pathway, with native expressions only. Its rows carry two more columns, `time` and `diff`."""

import os
import shutil
from datetime import timedelta
from pathlib import Path

from common import THREADS, Task, main, timed

# With no licence key and no monitoring server, Pathway sends no telemetry.
for name in [name for name in os.environ if name.startswith("PATHWAY_")]:
    del os.environ[name]
os.environ["PATHWAY_THREADS"] = str(THREADS)

import pathway as pw  # noqa: E402  (its settings are read on import)
from pathway import reducers, this  # noqa: E402

MINUTE = timedelta(minutes=1)


class Event(pw.Schema, append_only=True):  # type: ignore[misc, call-arg]  # Pathway is not installed
    event_id: int
    ts: str
    user_id: int
    word: str
    value: int


def tumble(
    events: pw.Table, size: timedelta, key: str, **aggregates: pw.ColumnExpression
) -> pw.Table:
    """Groups by the window's start, which is quicker than `windowby`."""
    events = events.with_columns(start=this.ts.dt.floor(size))
    groups = events.groupby(this.start, this[key])
    return groups.reduce(start=this.start, end=this.start + size, **{key: this[key]}, **aggregates)


def slide(events: pw.Table) -> pw.Table:
    """Counts 5-minute panes, then adds each pane to its two windows."""
    panes = tumble(events, 5 * MINUTE, "word", count=reducers.count())
    both = panes.concat_reindex(panes.with_columns(start=this.start - 5 * MINUTE))
    return both.groupby(this.start, this.word).reduce(
        start=this.start,
        end=this.start + 10 * MINUTE,
        word=this.word,
        count=reducers.sum(this.count),
    )


def dedup(events: pw.Table) -> pw.Table:
    rest = {name: reducers.any(this[name]) for name in ("user_id", "word", "value")}
    return events.groupby(this.event_id, this.ts).reduce(this.event_id, this.ts, **rest)


def session(events: pw.Table, **totals: pw.ColumnExpression) -> pw.Table:
    """Chains panes as long as the gap, which is far quicker than `pw.temporal.session`."""
    gap = 5 * MINUTE
    bounds = {"lo": reducers.min(this.ts), "hi": reducers.max(this.ts) + gap}
    panes = tumble(events, gap, "user_id", **totals, **bounds)
    before = panes.copy()
    opens = panes.lo > pw.coalesce(before.hi, panes.start - gap)
    links = panes.join_left(
        before, panes.user_id == before.user_id, panes.start == before.end, id=panes.id
    ).select(first=pw.if_else(opens, panes.id, pw.coalesce(before.id, panes.id)))
    links = pw.iterate(lambda links: links.select(first=links.ix(links.first).first), links=links)
    return (
        (panes + links)
        .groupby(this.first, this.user_id)
        .reduce(
            start=reducers.min(this.lo),
            end=reducers.max(this.hi),
            user_id=this.user_id,
            **{name: reducers.sum(this[name]) for name in totals},
        )
    )


def query(job: str, events: pw.Table) -> pw.Table:
    totals = {"count": reducers.count(), "sum": reducers.sum(this.value)}
    if job.startswith("dedup"):
        events = dedup(events)
    if job == "tumble":
        return tumble(events, MINUTE, "word", **totals, max=reducers.max(this.value))
    if job in ("slide", "dedup_slide"):
        return slide(events)
    if job == "session":
        return session(events, **totals)
    if job == "wide":
        return tumble(events, 10 * MINUTE, "user_id", **totals)
    return events


def stage(task: Task) -> Path:
    """Copies CSV files under another header, since Pathway reserves the column name `id`."""
    if task.format != "csv":
        return task.files[0].parent
    folder = task.work / "input"
    folder.mkdir()
    for file in task.files:
        with file.open("rb") as source, (folder / file.name).open("wb") as copy:
            copy.write(b"event_")
            shutil.copyfileobj(source, copy)
    os.sync()
    return folder


def run(task: Task) -> float:
    renamed = {"event_id": "/id"} if task.format == "json" else None
    events = pw.io.fs.read(
        stage(task), task.format, schema=Event, mode="static", json_field_paths=renamed
    )
    events = events.with_columns(ts=this.ts.dt.strptime("%Y-%m-%dT%H:%M:%S.%f"))
    task.output.mkdir()
    pw.io.csv.write(query(task.job, events), task.output / "result.csv")
    return timed(lambda: pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False))


if __name__ == "__main__":
    main(run)
