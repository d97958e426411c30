-- The three carriers with the most delay each day. With --mode changelog the ranking follows the
-- totals as they change.
CREATE TABLE flights (
  scheduled TIMESTAMP,
  carrier   STRING,
  tailnum   STRING,
  origin    STRING,
  dest      STRING,
  dep_delay INT,
  WATERMARK FOR scheduled AS scheduled - INTERVAL '1 day'
) WITH (path = '../datasets/flights-2013-01.csv');

CREATE VIEW totals AS
SELECT window, carrier, sum(dep_delay) AS minutes
FROM flights
GROUP BY window(scheduled, '1 day'), carrier;

SELECT window.start, place, carrier, minutes
FROM (
  SELECT *, row_number() OVER (PARTITION BY window ORDER BY minutes DESC, carrier) AS place FROM totals
)
WHERE place <= 3;
