"""Prints the row count and an order-independent checksum of a job's CSV result."""

import argparse
from pathlib import Path

import duckdb

from common import JOBS


def result_files(path: Path) -> list[Path]:
    """Every data file at or under `path`. Names starting with `.` or `_` are bookkeeping."""
    return [
        file
        for file in [path, *path.rglob("*")]
        if file.is_file()
        and file.stat().st_size
        and not any(part[0] in "._" for part in file.relative_to(path).parts)
    ]


def has_header(file: Path) -> bool:
    """Only some engines write one, and each of the jobs' results starts with an id or a time."""
    with file.open("rb") as stream:
        return not stream.read(2).lstrip(b'"')[:1].isdigit()


def checksum(files: dict[Path, bool], columns: dict[str, str], compared: str) -> str:
    """Of the query `compared` over `result`: the `files`, each with or without a header."""
    nulls = ", ".join(f'NULL::{type} AS "{name}"' for name, type in columns.items())
    parts = [f"SELECT {nulls} WHERE false"] + [
        f"FROM read_csv({[str(file)]}, columns = {columns}, header = {header}, auto_detect = false)"
        for file, header in files.items()
    ]
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("SET enable_progress_bar = false")
    try:
        [(rows, total)] = db.execute(
            f"""WITH result AS ({" UNION ALL ".join(parts)})
                SELECT count(*), coalesce(sum(hash(concat_ws('|', *COLUMNS(*)))), 0)
                FROM ({compared})"""
        ).fetchall()
    except duckdb.Error as error:
        raise SystemExit(f"an unreadable result: {str(error).splitlines()[0]}") from None
    return f"{rows} rows, checksum {total % 2**64:016x}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("path", type=Path, help="a CSV file or a folder of them")
    parser.add_argument("--trailing", type=int, default=0, help="extra columns to ignore")
    args = parser.parse_args()
    files = {file: has_header(file) for file in result_files(args.path)}
    columns = JOBS[args.job] | {f"ignored{number}": "STRING" for number in range(args.trailing)}
    names = ", ".join(f'"{name}"' for name in JOBS[args.job])
    print(checksum(files, columns, f"SELECT {names} FROM result"))


if __name__ == "__main__":
    main()
