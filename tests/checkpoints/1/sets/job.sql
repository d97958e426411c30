CREATE TABLE events (t TIMESTAMP, k STRING, v BIGINT,
    WATERMARK FOR t AS t - INTERVAL '1 minute') WITH (path = 'in', on_error = 'skip');
CREATE TABLE names (k STRING, name STRING) WITH (path = 'names.csv', static = true);
SELECT window.start, count(DISTINCT k), approx_count_distinct(v), percentile_approx(v, 0.5), collect_set(v % 4)
         FROM events GROUP BY calendar_window(t, '1 day', 'Asia/Tokyo')
