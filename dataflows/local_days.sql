-- New York's own days, by airport, with names from a static table.
CREATE TABLE flights (
  scheduled TIMESTAMP,
  carrier   STRING,
  tailnum   STRING,
  origin    STRING,
  dest      STRING,
  dep_delay INT,
  WATERMARK FOR scheduled AS scheduled - INTERVAL '1 day'
) WITH (path = '../datasets/flights-2013-01.csv');

CREATE TABLE airports (code STRING, name STRING) WITH (path = '../datasets/airports.csv', static = true);

SELECT
  window.start,
  name,
  count(DISTINCT dest)                   AS destinations,
  count(*) FILTER (WHERE dep_delay > 60) AS over_an_hour,
  percentile_approx(dep_delay, 0.9)      AS p90_delay
FROM flights JOIN airports ON origin = code
GROUP BY calendar_window(scheduled, '1 day', 'America/New_York'), name;
