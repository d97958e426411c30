#!/usr/bin/env python3
"""Times ebbtide beside DuckDB on Nexmark and the Yahoo benchmark, and checks every result."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from common import THREADS
from harness import (
    HERE,
    Result,
    arguments,
    ebbtide_run,
    program,
    python,
    reference,
    require,
    run_checked,
    scratch,
    unwind_on_sigterm,
)
from nexmark_queries import QUERIES, workload_of
from process import Usage

REPOSITORY = HERE.parent.parent
ANSWERS = REPOSITORY / "tests/nexmark/answers.csv"
DISORDER = "--seed 7 --delay bounded:3s --duplicates 5 --files 2"
# The arguments of `ebbtide generate`, and the queries to record on that data. The first crosses
# midnight. The second has every hour of the day, and windows so sparse that their best rows tie.
RECORDED = {
    f"nexmark --rows 10000 --rate 250 --start 2025-01-01T23:59:45Z {DISORDER}": [
        query for query in QUERIES if query != "ysb"
    ],
    f"nexmark --rows 2000 --rate 0.02 {DISORDER}": ["q7", "q10", "q11", "q14", "q16"],
    f"nexmark --rows 2000 --rate 0.7 {DISORDER}": ["q5", "q11"],
    f"ysb --rows 5000 --rate 100 --keys 20 --skew 1 {DISORDER}": ["ysb"],
}


def generate(binary: str, options: str, folder: Path) -> Path:
    if subprocess.run([binary, "generate", *options.split(), "--output", folder]).returncode:
        sys.exit("could not generate the data")
    return folder


def record(binary: str) -> None:
    """For each answer, its number of rows and the sum of the CRC-32s of its lines."""
    lines = ["data,query,rows,checksum\n"]
    for options, queries in RECORDED.items():
        with scratch() as work:
            data = generate(binary, options, work / "data")
            for query in queries:
                line = python("base", "nexmark_duckdb.py", "record", query, "csv", data, work)
                lines.append(f"{options},{query},{subprocess.check_output(line, text=True)}")
    ANSWERS.write_text("".join(lines))


def run(args: argparse.Namespace, query: str, data: Path, workers: int | None) -> tuple[Usage, str]:
    """One run of ebbtide on so many `workers`, or else of DuckDB."""
    with scratch() as work:
        duckdb, verify = (
            python("base", "nexmark_duckdb.py", action, query, args.format, data, work)
            for action in ("run", "verify")
        )
        if workers is None:
            return run_checked(f"duckdb-{query}", duckdb, "base", verify, work, args.timeout)
        job = REPOSITORY / "dataflows" / ("ysb.sql" if query == "ysb" else f"nexmark/{query}.sql")
        inputs = {
            table: data / table for table in re.findall(r"CREATE TABLE (\w+)", job.read_text())
        }
        line = ebbtide_run(args.ebbtide, job, inputs, workers, work)
        return run_checked(f"ebbtide-{query}", line, None, verify, work, args.timeout)


def compare(args: argparse.Namespace, query: str, data: Path) -> tuple[bool, list[str]]:
    """Whether all answers are equal, and the query's cells in the table."""
    expected = reference(query, *run(args, query, data, None))  # it also fills the page cache
    alone, ours, theirs = Result(), Result(), Result()
    turns = [("ebbtide", ours, THREADS), ("duckdb", theirs, None)] * args.repeat
    for engine, result, workers in [("ebbtide on one worker", alone, 1), *turns]:
        if result.status == "ok":
            result.add(f"{query} {engine}", *run(args, query, data, workers), expected)
    if alone.status != "ok":
        ours = alone
    cells = [query, f"{int(expected.split()[0]):,}"]
    for result in (ours, theirs):
        if result.seconds and result.peak_rss:
            cells += [f"{args.rows / result.seconds:,.0f}", f"{result.peak_rss >> 20:,}"]
        else:
            cells += [result.status, ""]
    ratio = f"{theirs.seconds / ours.seconds:.2f}x" if ours.seconds and theirs.seconds else ""
    return ours.status == theirs.status == "ok", [*cells, ratio]


def benchmark(args: argparse.Namespace) -> bool:
    lines = [
        f"{args.rows:,} rows of {args.format}, seed {args.seed}, {THREADS} threads, median of "
        f"{args.repeat}. Rows a second count all of a workload's streams.\n",
        "| query | result rows | ebbtide rows/s | peak MiB | DuckDB rows/s | peak MiB | ratio |",
        "| --- | ---: | ---: | ---: | ---: | ---: | ---: |",
    ]
    failed = []
    with scratch() as folder:
        for query in args.queries:
            workload = workload_of(query)
            if not (data := folder / workload).exists():
                options = f"--rows {args.rows} --seed {args.seed} --format {args.format}"
                generate(args.ebbtide, f"{workload} {options}", data)
            is_right, cells = compare(args, query, data)
            lines.append(f"| {' | '.join(cells)} |")
            if not is_right:
                failed.append(query)
    summary = f"FAIL: {', '.join(failed)}" if failed else "OK: all answers are equal"
    print(*lines, "", summary, sep="\n")
    return not failed


def main() -> int:
    unwind_on_sigterm()
    parser = arguments(__doc__)
    add = parser.add_argument
    add("--ebbtide", type=program, metavar="BINARY", required=True)
    add("--queries", nargs="+", choices=QUERIES, default=list(QUERIES), metavar="QUERY")
    add("--record", action="store_true", help="only write DuckDB's small answers for the tests")
    args = parser.parse_args()
    require("duckdb", "base")
    if args.record:
        record(args.ebbtide)
        return 0
    return 0 if benchmark(args) else 1


if __name__ == "__main__":
    sys.exit(main())
