CREATE TABLE events (t TIMESTAMP, k STRING, v BIGINT,
    WATERMARK FOR t AS t - INTERVAL '1 minute') WITH (path = 'in', on_error = 'skip');
CREATE TABLE names (k STRING, name STRING) WITH (path = 'names.csv', static = true);
SELECT window.start, name, count(*) FROM events LEFT JOIN names ON events.k = names.k GROUP BY window(t, '5 minutes'), name
