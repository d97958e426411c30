-- Windows of windows: the busiest hour of each day.
CREATE TABLE flights (
  scheduled TIMESTAMP,
  carrier   STRING,
  tailnum   STRING,
  origin    STRING,
  dest      STRING,
  dep_delay INT,
  WATERMARK FOR scheduled AS scheduled - INTERVAL '1 day'
) WITH (path = '../datasets/flights-2013-01.csv');

CREATE VIEW hours AS
SELECT window, count(*) AS departures FROM flights GROUP BY window(scheduled, '1 hour');

SELECT window.start, max(departures) AS busiest_hour, sum(departures) AS departures
FROM hours
GROUP BY window(window, '1 day');
