"""What the runners share: the jobs' result columns, the command line and the report."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

THREADS = int(os.environ.get("PEERS_THREADS", 2))
FORMATS = ("csv", "json", "parquet")
JVM_ARGS = f"-XX:+UseParallelGC -Xms4g -Djava.io.tmpdir={tempfile.gettempdir()}"

EVENT = {
    "id": "BIGINT",
    "ts": "TIMESTAMP",
    "user_id": "BIGINT",
    "word": "STRING",
    "value": "BIGINT",
}
WINDOW = {"start": "TIMESTAMP", "end": "TIMESTAMP"}
BY_WORD = WINDOW | {"word": "STRING", "count": "BIGINT"}
BY_USER = WINDOW | {"user_id": "BIGINT", "count": "BIGINT", "sum": "BIGINT"}
JOBS = {
    "tumble": BY_WORD | {"sum": "BIGINT", "max": "BIGINT"},
    "slide": BY_WORD,
    "dedup": EVENT,
    "dedup_slide": BY_WORD,
    "session": BY_USER,
    "wide": BY_USER,
}


@dataclass(frozen=True)
class Task:
    job: str
    format: str
    files: list[Path]  # in arrival order
    work: Path  # an empty folder for scratch files

    @property
    def output(self) -> Path:
        """The folder, not yet made, that must end up holding the result as CSV."""
        return self.work / "output"


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def main(run: Callable[[Task], float]) -> None:
    """Runs the job, after a warm-up if one is asked for, and writes WORK/seconds."""
    parser = argparse.ArgumentParser()
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("format", choices=FORMATS)
    parser.add_argument("input", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--warm-up", type=Path, help="a small input to run first, untimed")
    args = parser.parse_args()

    def run_on(folder: Path, work: Path) -> float:
        work.mkdir(parents=True, exist_ok=True)
        files = sorted(folder.resolve().glob(f"*.{args.format}"))
        return run(Task(args.job, args.format, files, work.resolve()))

    if args.warm_up:
        run_on(args.warm_up, args.work / "warm-up")
    (args.work / "seconds").write_text(f"{run_on(args.input, args.work)}\n")
