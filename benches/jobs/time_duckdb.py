"""Runs one query of cases.sql in DuckDB, and reports its rows and its time."""

import re
import sys
import time

import duckdb


def main() -> None:
    query, declared, output, log = sys.argv[1:]
    columns = dict(re.findall(r"(\w+) (\w+(?:\(.*?\))?)", declared))
    if log.endswith(".parquet"):
        scan = f"SELECT * REPLACE (make_timestamp(epoch_us(ts)) AS ts) FROM read_parquet('{log}')"
    elif log.endswith(".jsonl"):
        scan = f"FROM read_json('{log}', columns = {columns}, format = 'newline_delimited')"
    else:
        scan = f"FROM read_csv('{log}', columns = {columns}, header = true, auto_detect = false)"
    query = re.sub(r"pane\((\d+)\)", r"time_bucket(INTERVAL \1 MINUTE, ts)", query)
    query = query.replace("minutes(", "to_minutes(")
    form = output.rpartition(".")[2].replace("jsonl", "json")

    db = duckdb.connect(
        config={"preserve_insertion_order": False, "autoinstall_known_extensions": False}
    )
    db.execute(f"SET enable_progress_bar = false; CREATE VIEW events AS {scan}")
    db.execute("CREATE VIEW teams AS FROM read_csv('teams.csv')")
    began = time.perf_counter()
    copy = db.execute(f"COPY ({query}) TO '{output}' (FORMAT {form}, PER_THREAD_OUTPUT)")
    ((rows,),) = copy.fetchall()
    print(f"{rows} written in {time.perf_counter() - began}", file=sys.stderr)


if __name__ == "__main__":
    main()
