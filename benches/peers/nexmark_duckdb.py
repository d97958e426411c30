"""DuckDB's side of nexmark.py: it runs a query, verifies a result, or records an answer."""

import argparse
from datetime import datetime
from pathlib import Path
from zlib import crc32

from common import FORMATS
from nexmark_queries import QUERIES, TABLES, compared, workload_of
from run_duckdb import connect, export, scan
from verify import checksum, result_files


def as_ebbtide_prints(value: object) -> str:
    """No value in these results is NULL or needs quotes."""
    if isinstance(value, datetime):
        whole_millis = "milliseconds" if value.microsecond else "seconds"
        return (
            value.isoformat("T", "microseconds" if value.microsecond % 1000 else whole_millis) + "Z"
        )
    return str(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "verify", "record"])
    parser.add_argument("query", choices=QUERIES)
    parser.add_argument("format", choices=FORMATS)
    parser.add_argument("input", type=Path, help="what `ebbtide generate` wrote")
    parser.add_argument("work", type=Path, help="the folder whose `output` is the result")
    args = parser.parse_args()
    query, output = QUERIES[args.query], args.work / "output"

    db = connect(args.work)
    for table, columns in TABLES[workload_of(args.query)].items():
        files = sorted((args.input / table).iterdir())
        db.execute(f"CREATE VIEW {table} AS FROM {scan(files, args.format, columns)}")

    if args.action == "run":
        (args.work / "seconds").write_text(f"{export(db, query, output)}\n")
    elif args.action == "verify":
        described = db.execute(f"DESCRIBE FROM ({query})").fetchall()
        # The names that DuckDB makes up for expressions are of no use.
        columns = {
            name if name.isidentifier() else f"column{number}": type
            for number, (name, type, *_) in enumerate(described)
        }
        print(checksum(dict.fromkeys(result_files(output), True), columns, compared(args.query)))
    else:
        rows = db.execute(f"WITH result AS ({query}) {compared(args.query)}").fetchall()
        lines = (",".join(map(as_ebbtide_prints, row)) for row in rows)
        print(f"{len(rows)},{sum(crc32(line.encode()) for line in lines)}")


if __name__ == "__main__":
    main()
