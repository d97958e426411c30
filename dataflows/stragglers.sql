-- Nine rows, one of them too late in batches of three. docs/time.md draws this run.
CREATE TABLE events (
  t TIMESTAMP,
  WATERMARK FOR t AS t - INTERVAL '5 minutes'
) WITH (path = '../datasets/stragglers.csv');

SELECT window.start, count(*) AS n FROM events GROUP BY window(t, '10 minutes');
