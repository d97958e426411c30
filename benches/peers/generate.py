"""Writes the seeded event log: 16 files in arrival order, 1,000 rows per second of event time."""

import argparse
import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

Integers: TypeAlias = npt.NDArray[np.int64]

FILES = 16
USERS = 1_000_000
START_MS = 1_735_689_600_000  # 2025-01-01T00:00:00Z
MINUTE_MS = 60_000
# Together these stay under the jobs' 10-minute watermark, so no row is ever late.
MAX_DELAY_MS = 4 * MINUTE_MS
MAX_REDELIVERY_MS = 5 * MINUTE_MS

LINES = {
    "csv": "%,%,%,%,%\n",
    "json": '{"id":%,"ts":"%","user_id":%,"word":"%","value":%}\n',
}


def vocabulary(rng: np.random.Generator, size: int) -> pa.Array:
    """Distinct pronounceable words. As in real text, the frequent ones are short."""
    lengths = rng.normal(2.5 + 0.65 * np.log1p(np.arange(size)), 2).clip(2, 18).astype(int)
    words: dict[str, None] = {}
    for length in lengths:
        word = ""
        while len(word) < length or word in words:
            letters = "aeeiou" if len(word) % 2 else "bcdfghklmnprrssttvw"
            word += letters[int(rng.random() * len(letters))]
        words[word] = None
    return pa.array(list(words))


def bursts(rng: np.random.Generator, count: int, span_ms: int) -> tuple[Integers, Integers]:
    """Times, ascending, and users. A burst is about 8 events by one user, some 20 s apart."""
    opens = rng.random(count) < 1 / 8
    opens[0] = True
    burst, firsts = np.cumsum(opens) - 1, np.flatnonzero(opens)
    elapsed = np.cumsum(rng.lognormal(np.log(20_000), 1.2, count).astype(np.int64))
    starts = rng.integers(span_ms, size=len(firsts)) - elapsed[firsts]
    times = (starts[burst] + elapsed) % span_ms
    order = np.argsort(times, kind="stable")
    return times[order], rng.integers(USERS, size=len(firsts))[burst[order]]


def deliveries(rng: np.random.Generator, times: Integers, duplicates: int) -> Integers:
    """Event numbers in arrival order. Most take seconds, 2% take minutes, some come twice."""
    count = len(times)
    delay = rng.exponential(2_000, count).clip(max=MAX_DELAY_MS).astype(np.int64)
    slow = rng.random(count) < 0.02
    delay[slow] = rng.integers(MAX_DELAY_MS, size=slow.sum())
    arrival = times + delay
    again = rng.choice(count, duplicates, replace=False)
    arrival_again = arrival[again] + rng.integers(MAX_REDELIVERY_MS, size=duplicates)
    order = np.argsort(np.concatenate([arrival, arrival_again]), kind="stable")
    events: Integers = np.concatenate([np.arange(count), again])
    return events[order]


def as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring(column.cast(pa.timestamp("ms")).cast(pa.string()), " ", "T")
    return column.cast(pa.string())


def write(table: pa.Table, path: Path, format: str) -> None:
    if format == "parquet":
        pq.write_table(table, path)
        return
    with path.open("w") as file:
        if format == "csv":
            file.write(",".join(table.column_names) + "\n")
        for batch in table.to_batches(1 << 18):
            fields = [as_text(column) for column in batch.columns]
            *before, end = LINES[format].split("%")
            parts = [part for pair in zip(before, fields, strict=True) for part in pair]
            file.write("".join(pc.binary_join_element_wise(*parts, end, "").to_pylist()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="folder to write")
    parser.add_argument("--rows", type=int, default=2_000_000, help="rows, duplicates included")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keys", type=int, default=10_000, help="distinct words")
    parser.add_argument("--format", choices=["csv", "json", "parquet"], default="csv")
    args = parser.parse_args()
    if args.rows < FILES or args.keys < 1 or args.seed < 0:
        parser.error(f"need --rows >= {FILES}, --keys >= 1 and --seed >= 0")

    rng = np.random.default_rng(args.seed)
    duplicates = args.rows // 10
    count = args.rows - duplicates
    times, users = bursts(rng, count, span_ms=args.rows)
    order = deliveries(rng, times, duplicates)
    values = rng.integers(1, 10_000, count)
    zipf = 1 / np.arange(1, args.keys + 1)
    ranks = rng.choice(args.keys, count, p=zipf / zipf.sum())
    words = vocabulary(rng, args.keys)

    args.output.mkdir(parents=True, exist_ok=True)
    for number, ids in enumerate(np.array_split(order, FILES)):
        columns = {
            "id": ids,
            "ts": pa.array(START_MS + times[ids], pa.timestamp("ms", "UTC")),
            "user_id": users[ids],
            "word": words.take(ranks[ids]),
            "value": values[ids],
        }
        path = args.output / f"events-{number:02}.{args.format}"
        write(pa.table(columns), path, args.format)
        # Spark and Pathway take files in order of modification time, not of name.
        os.utime(path, (START_MS / 1000 + number,) * 2)


if __name__ == "__main__":
    main()
