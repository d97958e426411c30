#!/usr/bin/env python3
"""Times ebbtide beside its peers on the same jobs and files, and checks every result."""

import argparse
import json
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from zlib import crc32

from common import FORMATS, JOBS, THREADS
from harness import (
    CACHE,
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
from process import Usage

WARM_UP_ROWS = 1_000_000


@dataclass(frozen=True)
class Peer:
    venv: str
    formats: tuple[str, ...] = FORMATS
    warm_up: bool = False
    trailing_columns: int = 0


PEERS = {
    "duckdb": Peer("base"),
    "polars": Peer("base"),
    "spark": Peer("spark", warm_up=True),
    "flink": Peer("flink", ("csv", "json"), warm_up=True),
    "pathway": Peer("pathway", ("csv", "json"), trailing_columns=2),
}


Results = dict[str, dict[str, Result]]  # by job, then by engine


def dataset(args: argparse.Namespace, rows: int) -> Path:
    version = crc32((HERE / "generate.py").read_bytes())
    folder = CACHE / "data" / f"{rows}-{args.seed}-{args.keys}-{args.format}-{version:08x}"
    if not folder.exists():
        print(f"generating {rows:,} rows", file=sys.stderr)
        partial = folder.with_suffix(".partial")
        options = f"--rows {rows} --seed {args.seed} --keys {args.keys} --format {args.format}"
        if subprocess.run(python("base", "generate.py", partial, *options.split())).returncode:
            sys.exit("could not generate the data")
        partial.rename(folder)
    return folder


def command(args: argparse.Namespace, engine: str, job: str, work: Path) -> list[str]:
    data = dataset(args, args.rows)
    if engine == "ebbtide":
        return ebbtide_run(args.ebbtide, HERE / f"jobs/{job}.sql", {"events": data}, THREADS, work)
    peer = PEERS[engine]
    warm_up = ["--warm-up", dataset(args, min(args.rows, WARM_UP_ROWS))] if peer.warm_up else []
    return python(peer.venv, f"run_{engine}.py", job, args.format, data, work, *warm_up)


def run(args: argparse.Namespace, engine: str, job: str) -> tuple[Usage, str]:
    """One run, and the checksum of its result or else what went wrong."""
    peer = PEERS.get(engine)
    venv, trailing = (peer.venv, peer.trailing_columns) if peer else (None, 0)
    with scratch() as work:
        line = command(args, engine, job, work)
        verify = python("base", "verify.py", job, work / "output", "--trailing", trailing)
        return run_checked(f"{engine}-{job}", line, venv, verify, work, args.timeout)


def benchmark(args: argparse.Namespace) -> Results:
    engines = ["ebbtide"] * bool(args.ebbtide) + args.engines
    results = {job: {engine: Result() for engine in engines} for job in args.jobs}
    for job, by_engine in results.items():
        expected = reference(job, *run(args, "duckdb", job))  # it also fills the page cache
        for engine in engines * args.repeat:
            result = by_engine[engine]
            if engine in PEERS and args.format not in PEERS[engine].formats:
                result.status = f"no {args.format} reader"
            if result.status == "ok":
                result.add(f"{job} {engine}", *run(args, engine, job), expected)
    return results


def ratio(by_engine: dict[str, Result], peer: str) -> float | None:
    """How many times faster ebbtide is, if both gave the right answer."""
    ours, theirs = by_engine.get("ebbtide", Result()).seconds, by_engine[peer].seconds
    return theirs / ours if ours and theirs else None


def table(args: argparse.Namespace, results: Results) -> str:
    lines = [
        f"{args.rows:,} rows of {args.format}, {args.keys:,} words, seed {args.seed}, "
        f"{THREADS} threads, median of {args.repeat}\n",
        "| job | engine | rows/s | seconds | peak RSS (MiB) | ebbtide's speed ratio |",
        "| --- | --- | ---: | ---: | ---: | ---: |",
    ]
    for job, by_engine in results.items():
        for engine, result in by_engine.items():
            cells = [result.status, "", "", ""]
            if result.seconds and result.peak_rss:
                times = ratio(by_engine, engine) if engine in PEERS else None
                cells = [
                    f"{args.rows / result.seconds:,.0f}",
                    f"{result.seconds:.2f}",
                    f"{result.peak_rss >> 20:,}",
                    f"{times:.2f}x" if times else "",
                ]
            lines.append(f"| {' | '.join([job, engine, *cells])} |")
    return "\n".join(lines)


def verdict(args: argparse.Namespace, results: Results) -> tuple[bool, str]:
    """Passes if ebbtide is right on every job and meets every --need. Other peers may fail."""
    problems: list[str] = []
    notes: list[str] = []
    ratios = []
    for job, by_engine in results.items():
        for engine, result in by_engine.items():
            need = args.need.get(engine)
            if result.status != "ok":
                fatal = need or engine == "ebbtide"
                (problems if fatal else notes).append(f"{engine} {job} {result.status}")
            elif engine in PEERS and (times := ratio(by_engine, engine)):
                ratios.append((times, f"{times:.2f}x over {engine} on {job}"))
                if need and times < need:
                    problems.append(f"{job} needs {need:g}x over {engine}, has {times:.2f}x")
    worst = f"worst ratio {min(ratios)[1]}" if ratios else "no ratio measured"
    return not problems, "; ".join([f"{'FAIL' if problems else 'OK'}: {worst}", *problems, *notes])


def need(text: str) -> tuple[str, float]:
    engine, _, times = text.partition("=")
    if engine not in PEERS or not float(times) > 0:
        raise ValueError(text)
    return engine, float(times)


def parse() -> argparse.Namespace:
    parser = arguments(__doc__)
    add = parser.add_argument
    add("--ebbtide", type=program, metavar="BINARY", help="without it, only the peers run")
    add("--engines", nargs="*", choices=PEERS, help="default: those in --need, or else all")
    add("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    add("--keys", type=int, default=10_000, help="distinct words")
    add("--json", type=Path, metavar="OUT", help="also write every measurement here")
    add("--need", type=need, action="append", default=[], metavar="ENGINE=RATIO")
    args = parser.parse_args()
    args.need = dict(args.need)
    chosen = (args.need or PEERS) if args.engines is None else args.engines
    args.engines = [peer for peer in PEERS if peer in chosen or peer in args.need]

    if args.need and not args.ebbtide:
        sys.exit("no ebbtide binary: --need requires --ebbtide BINARY")
    for peer in ["duckdb", *args.engines]:
        require(peer, PEERS[peer].venv)
    return args


def main() -> int:
    unwind_on_sigterm()
    args = parse()
    results = benchmark(args)
    passed, summary = verdict(args, results)
    print(f"{table(args, results)}\n\n{summary}")
    if args.json:
        report = {name: getattr(args, name) for name in ("rows", "seed", "keys", "format")}
        report |= {"threads": THREADS, "passed": passed, "summary": summary, "results": results}
        args.json.write_text(json.dumps(report, default=asdict, indent=2) + "\n")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
