-- A word count for experiments, over the rows of: ebbtide generate events --output data/events/
CREATE TABLE events (
  ts   TIMESTAMP,
  word STRING,
  WATERMARK FOR ts AS ts - INTERVAL '30 seconds'
) WITH (path = '../data/events');

SELECT window.start, word, count(*) AS count
FROM events
GROUP BY window(ts, '10 seconds'), word;
