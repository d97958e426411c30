-- Counts the errors of each kind in nested, gzipped application logs, by service and region.
CREATE TABLE logs (
  time    TIMESTAMP,
  service STRING,
  http    STRUCT<status: INT, latency_ms: DOUBLE>,
  labels  MAP<STRING, STRING>,
  errors  ARRAY<STRUCT<kind: STRING>>,
  WATERMARK FOR time AS time - INTERVAL '1 minute'
) WITH (path = '../datasets/app-log.jsonl.gz');

CREATE VIEW failures AS
SELECT time, service, labels['region'] AS region, http.latency_ms, explode(errors) AS error
FROM logs
WHERE http.status >= 500;

SELECT window.start, service, region, error.kind, count(*) AS errors, max(latency_ms) AS slowest_ms
FROM failures
GROUP BY window(time, '15 minutes'), service, region, error.kind;
