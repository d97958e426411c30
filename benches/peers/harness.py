"""What the comparisons share: the environments, the measured run, and its results."""

import argparse
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from common import FORMATS
from process import Usage, measure

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("PEERS_CACHE") or "~/.cache/ebbtide-peers").expanduser().resolve()


@dataclass
class Result:
    """One engine on one job. After a failure it has no times, and is not run again."""

    status: str = "ok"
    detail: str = ""
    runs: list[float] = field(default_factory=list)
    seconds: float | None = None  # the median
    peak_rss: int | None = None

    def add(self, label: str, usage: Usage, found: str, expected: str) -> None:
        """Takes in a run that gave the checksum `found`, and reports it under `label`."""
        if not usage.failure and found != expected:
            usage.failure, found = "WRONG", f"got {found}; expected {expected}"
        if usage.failure:
            self.status, self.detail = usage.failure, found
            self.runs, self.seconds, self.peak_rss = [], None, None
        else:
            self.runs.append(usage.seconds)
            self.seconds = statistics.median(self.runs)
            self.peak_rss = max(self.peak_rss or 0, usage.peak_rss)
        outcome = f"{usage.failure} ({found})" if usage.failure else f"{usage.seconds:.2f} s"
        print(f"{label}: {outcome}", file=sys.stderr)


def python(venv: str, script: str, *args: object) -> list[str]:
    return [str(CACHE / "venvs" / venv / "bin/python"), "-B", str(HERE / script), *map(str, args)]


def ebbtide_run(
    binary: str, job: Path, inputs: dict[str, Path], workers: int, work: Path
) -> list[str]:
    """The command that writes a job's result into WORK/output."""
    (work / "output").mkdir()
    return [
        *(binary, "run", str(job), *(f"--input={table}={path}" for table, path in inputs.items())),
        *("--mode", "append", "--workers", str(workers)),
        *("--format", "csv", "--output", str(work / "output/result.csv")),
    ]


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="run-", dir=CACHE) as folder:
        yield Path(folder)


def run_checked(
    name: str, line: list[str], venv: str | None, verify: list[str], work: Path, timeout: float
) -> tuple[Usage, str]:
    """One run, and what `verify` prints of its result or else what went wrong.

    A peer runs in its `venv`, and times its own query.
    """
    env = os.environ | {"TZ": "UTC", "TMPDIR": str(work)}
    if venv:
        env["PATH"] = f"{CACHE}/venvs/{venv}/bin:{env['PATH']}"
    os.sync()  # so that no run pays for the writes of the one before
    usage = measure(line, work, env, timeout)
    if usage.failure:
        return usage, f"see {shutil.copy(work / 'log', CACHE / f'{name}.log')}"
    if venv:
        usage.seconds = float((work / "seconds").read_text())
    check = subprocess.run(verify, capture_output=True, text=True)
    return usage, (check.stdout + check.stderr).strip()


def reference(job: str, usage: Usage, checksum: str) -> str:
    """The checksum of the run that all others are held to."""
    if usage.failure or " rows, checksum " not in checksum:
        sys.exit(f"no reference result for {job}: {usage.failure or 'unreadable'}, {checksum}")
    return checksum


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def program(text: str) -> str:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"no ebbtide binary at '{text}'")
    return os.path.abspath(found)


def arguments(description: str | None) -> argparse.ArgumentParser:
    """A parser of the options that every comparison has."""
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--rows", type=positive, default=2_000_000)
    add("--seed", type=int, default=1)
    add("--format", choices=FORMATS, default="csv", help="of the input; results are always CSV")
    add("--repeat", type=positive, default=3)
    add("--timeout", type=float, default=900, help="seconds for one run of one engine")
    return parser


def require(peer: str, venv: str) -> None:
    if not (CACHE / "venvs" / venv / "pins").exists():
        sys.exit(f"{peer} is not installed in {CACHE}: run {HERE}/setup.sh {peer}")


def unwind_on_sigterm() -> None:
    """Unwinding stops the engine that is running."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
