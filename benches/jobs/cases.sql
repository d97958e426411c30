-- The cases of the `paths` suite. Each has a line of settings, ebbtide's query and, where a batch
-- engine can do the job, DuckDB's. The settings are a name, a log, an output file, and flags.

--- tumble | plain.csv | result.csv |
SELECT window.start, window.end, word, count(*), sum(value), max(value) FROM events GROUP BY window(ts, '1 minute'), word;
SELECT pane(1) s, s + minutes(1), word, count(*), sum(value)::BIGINT, max(value) FROM events GROUP BY s, word;

--- slide | plain.csv | result.csv |
SELECT window.start, window.end, word, count(*) FROM events GROUP BY window(ts, '10 minutes', '5 minutes'), word;
SELECT p - minutes(back) s, s + minutes(10), word, sum(n)::BIGINT
FROM (SELECT pane(5) p, word, count(*) n FROM events GROUP BY ALL), (VALUES (0), (5)) shifts(back) GROUP BY s, word;

--- wide | plain.csv | result.csv |
SELECT window.start, window.end, user_id, count(*), sum(value) FROM events GROUP BY window(ts, '10 minutes'), user_id;
SELECT pane(10) s, s + minutes(10), user_id, count(*), sum(value)::BIGINT FROM events GROUP BY s, user_id;

--- calendar | plain.csv | result.csv |
SELECT window.start, window.end, word, count(*) FROM events GROUP BY calendar_window(ts, '1 day'), word;
SELECT date_trunc('day', ts) s, s + INTERVAL 1 DAY, word, count(*) FROM events GROUP BY s, word;

--- windows of windows | plain.csv | result.csv |
SELECT window.start, window.end, word, max(n)
FROM (SELECT window, word, count(*) AS n FROM events GROUP BY window(ts, '1 minute'), word) GROUP BY window(window, '10 minutes'), word;
SELECT pane(10) s, s + minutes(10), word, max(n)
FROM (SELECT p AS ts, word, n FROM (SELECT pane(1) p, word, count(*) n FROM events GROUP BY ALL)) GROUP BY s, word;

--- session | plain.csv | result.csv |
SELECT session_window.start, session_window.end, user_id, count(*), sum(value) FROM events GROUP BY session_window(ts, '5 minutes'), user_id;
WITH panes AS (SELECT user_id, min(ts) lo, max(ts) + minutes(5) hi, count(*) n, sum(value) total FROM events GROUP BY user_id, pane(5)),
marked AS (SELECT *, CASE WHEN lo <= lag(hi) OVER (PARTITION BY user_id ORDER BY lo) THEN NULL ELSE lo END opens FROM panes),
labelled AS (SELECT *, last_value(opens IGNORE NULLS) OVER (PARTITION BY user_id ORDER BY lo ROWS UNBOUNDED PRECEDING) s FROM marked)
SELECT s, max(hi), user_id, sum(n)::BIGINT, sum(total)::BIGINT FROM labelled GROUP BY user_id, s;

--- dedup | plain.csv | result.csv |
SELECT DISTINCT ON (id, ts) * FROM events;
SELECT DISTINCT ON (id, ts) * FROM events;

--- dedup within | plain.csv | result.csv |
SELECT * FROM drop_duplicates_within_watermark(events, id);
SELECT DISTINCT ON (id) * FROM events;

--- dedup for ever | plain.csv | result.csv |
SELECT DISTINCT ON (user_id) * FROM events;
SELECT DISTINCT ON (user_id) * FROM events;

--- filter, union | plain.csv | result.csv |
SELECT id, upper(word) AS word FROM events WHERE value < 1000 UNION ALL SELECT id, word FROM events WHERE value > 9000;
SELECT id, CASE WHEN value < 1000 THEN upper(word) ELSE word END FROM events WHERE value < 1000 OR value > 9000;

--- join | plain.csv | result.csv |
SELECT a.id, b.id AS other FROM (SELECT * FROM events WHERE id % 2 = 0) a JOIN (SELECT * FROM events WHERE id % 2 = 1) b
ON a.user_id = b.user_id AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 minute';
SELECT a.id, b.id FROM (FROM events WHERE id % 2 = 0) a JOIN (FROM events WHERE id % 2 = 1) b
ON a.user_id = b.user_id AND b.ts BETWEEN a.ts AND a.ts + minutes(1);

--- outer join | plain.csv | result.csv |
SELECT a.id, b.id AS other FROM (SELECT * FROM events WHERE id % 2 = 0) a LEFT JOIN (SELECT * FROM events WHERE id % 2 = 1) b
ON a.user_id = b.user_id AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 minute';
SELECT a.id, b.id FROM (FROM events WHERE id % 2 = 0) a LEFT JOIN (FROM events WHERE id % 2 = 1) b
ON a.user_id = b.user_id AND b.ts BETWEEN a.ts AND a.ts + minutes(1);

--- lookup | plain.csv | result.csv |
SELECT id, team FROM events LEFT JOIN teams USING (word);
SELECT id, team FROM events LEFT JOIN teams USING (word);

--- top 3 | plain.csv | result.csv |
SELECT word, id FROM events QUALIFY row_number() OVER (PARTITION BY window(ts, '10 minutes'), word ORDER BY value DESC) <= 3;
SELECT word, unnest(ids) FROM (SELECT word, max_by(id, value, 3) ids FROM events GROUP BY pane(10), word);

--- latest by key | plain.csv | result.csv |
SELECT user_id, value FROM events QUALIFY row_number() OVER (PARTITION BY user_id ORDER BY ts DESC) = 1;
SELECT user_id, max_by(value, ts) FROM events GROUP BY user_id;

--- process | plain.csv | result.csv |

--- doubles | rich.csv | result.csv |
SELECT window.start, window.end, word, sum(ratio), avg(ratio), min(ratio) FROM events GROUP BY window(ts, '10 minutes'), word;
SELECT pane(10) s, s + minutes(10), word, sum(ratio), avg(ratio), min(ratio) FROM events GROUP BY s, word;

--- stddev | rich.csv | result.csv |
SELECT window.start, window.end, word, stddev(ratio) FROM events GROUP BY window(ts, '1 minute'), word;
SELECT pane(1) s, s + minutes(1), word, stddev(ratio) FROM events GROUP BY s, word;

--- decimals | rich.csv | result.csv |
SELECT window.start, window.end, word, sum(price), avg(price), max(price) FROM events GROUP BY window(ts, '1 minute'), word;
SELECT pane(1) s, s + minutes(1), word, sum(price), avg(price), max(price) FROM events GROUP BY s, word;

--- count_if, bool_or | plain.csv | result.csv |
SELECT window.start, window.end, word, count_if(value > 5000), bool_or(value = 7) FROM events GROUP BY window(ts, '10 minutes'), word;
SELECT pane(10) s, s + minutes(10), word, count_if(value > 5000)::BIGINT, bool_or(value = 7) FROM events GROUP BY s, word;

--- min of text, max_by | rich.csv | result.csv |
SELECT window.start, window.end, word, min(url), max_by(url, ratio) FROM events GROUP BY window(ts, '1 minute'), word;
SELECT pane(1) s, s + minutes(1), word, min(url), max_by(url, ratio) FROM events GROUP BY s, word;

--- count distinct | plain.csv | result.csv |
SELECT window.start, window.end, word, count(DISTINCT value) FROM events GROUP BY window(ts, '10 minutes'), word;
SELECT pane(10) s, s + minutes(10), word, count(DISTINCT value) FROM events GROUP BY s, word;

--- percentile | plain.csv | result.csv |
SELECT window.start, window.end, word, percentile_approx(value, 0.9) FROM events GROUP BY window(ts, '10 minutes'), word;
SELECT pane(10) s, s + minutes(10), word, quantile_disc(value, 0.9) FROM events GROUP BY s, word;

--- collect_set | plain.csv | result.jsonl |
SELECT window.start, window.end, word, collect_set(value % 10) FROM events GROUP BY window(ts, '10 minutes'), word;
SELECT pane(10) s, s + minutes(10), word, list(DISTINCT value % 10) FROM events GROUP BY s, word;

--- long key | rich.csv | result.csv |
SELECT window.start, window.end, url, count(*) FROM events GROUP BY window(ts, '10 minutes'), url;
SELECT pane(10) s, s + minutes(10), url, count(*) FROM events GROUP BY s, url;

--- composite key | rich.csv | result.csv |
SELECT window.start, window.end, country, word, url, count(*) FROM events GROUP BY window(ts, '10 minutes'), country, word, url;
SELECT pane(10) s, s + minutes(10), country, word, url, count(*) FROM events GROUP BY s, country, word, url;

--- update, a million keys | plain.csv | result.csv | --mode update
SELECT user_id, count(*), sum(value) FROM events GROUP BY user_id;

--- changelog | plain.csv | result.csv | --mode changelog
SELECT user_id, count(*), sum(value) FROM events GROUP BY user_id;

--- complete | plain.csv | result.csv | --mode complete
SELECT user_id, count(*), sum(value) FROM events GROUP BY user_id;
SELECT user_id, count(*), sum(value)::BIGINT FROM events GROUP BY user_id;

--- order, limit | plain.csv | result.csv | --mode complete
SELECT user_id, sum(value) AS total FROM events GROUP BY user_id ORDER BY total DESC, user_id LIMIT 10;
SELECT user_id, sum(value) total FROM events GROUP BY user_id ORDER BY total DESC, user_id LIMIT 10;

--- dedup | broad.csv | result.csv |
--- tumble | broad.csv | result.csv |
--- tumble | plain.csv | result.csv | --batch-rows 1000
--- dedup | plain.csv | result.csv | --batch-rows 1000
--- session | plain.csv | result.csv | --batch-rows 1000
--- tumble | plain.csv | result.csv | --checkpoint state
--- dedup | plain.csv | result.csv | --checkpoint state
--- tumble | plain.csv.gz | result.csv |
--- tumble | plain.jsonl | result.csv |
--- tumble | plain.parquet | result.csv |
--- dedup | plain.csv | result.jsonl |
--- dedup | plain.csv | result.parquet |
