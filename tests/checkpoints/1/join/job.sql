CREATE TABLE events (t TIMESTAMP, k STRING, v BIGINT,
    WATERMARK FOR t AS t - INTERVAL '1 minute') WITH (path = 'in', on_error = 'skip');
CREATE TABLE names (k STRING, name STRING) WITH (path = 'names.csv', static = true);
SELECT a.t, a.k, a.v, b.v AS w FROM (SELECT * FROM events WHERE v % 2 = 0) a FULL JOIN (SELECT * FROM events WHERE v % 2 = 1) b
         ON a.k = b.k AND b.t BETWEEN a.t AND a.t + INTERVAL '15 seconds'
