CREATE TABLE events (t TIMESTAMP, k STRING, v BIGINT,
    WATERMARK FOR t AS t - INTERVAL '1 minute') WITH (path = 'in', on_error = 'skip');
CREATE TABLE names (k STRING, name STRING) WITH (path = 'names.csv', static = true);
SELECT window.start, k, count(*), sum(v), avg(v * 0.1D), stddev(v), min(v), max(v), min(k), max(k),
           min_by(v, t), max_by(k, v), sum(v * 1.5) FROM events GROUP BY window(t, '5 minutes', '2 minutes'), k
