-- Departure delays by airport and scheduled hour. Flights are logged when they leave, and the worst
-- left almost 22 hours behind schedule, so the watermark waits a day.
CREATE TABLE flights (
  scheduled TIMESTAMP,
  origin    STRING,
  dep_delay INT,
  WATERMARK FOR scheduled AS scheduled - INTERVAL '1 day'
) WITH (path = '../datasets/flights-2013-01.csv');

SELECT
  window.start,
  origin,
  count(*)                 AS flights,
  count_if(dep_delay > 15) AS delayed,
  round(avg(dep_delay), 1) AS mean_delay,
  max(dep_delay)           AS worst_delay
FROM flights
GROUP BY window(scheduled, '1 hour'), origin;
