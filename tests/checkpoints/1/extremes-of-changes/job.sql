CREATE TABLE events (t TIMESTAMP, k STRING, v BIGINT,
    WATERMARK FOR t AS t - INTERVAL '1 minute') WITH (path = 'in', on_error = 'skip');
CREATE TABLE names (k STRING, name STRING) WITH (path = 'names.csv', static = true);
SELECT min(n), max(n), max_by(k, n * 100 + length(k)) FROM (SELECT k, count(*) AS n FROM events GROUP BY k)
