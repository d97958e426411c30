-- An aircraft's spells of work: departures with at most eight hours between them.
-- With --mode changelog, a spell that grows or merges retracts its parts.
CREATE TABLE flights (
  scheduled TIMESTAMP,
  carrier   STRING,
  tailnum   STRING,
  origin    STRING,
  dest      STRING,
  dep_delay INT,
  WATERMARK FOR scheduled AS scheduled - INTERVAL '1 day'
) WITH (path = '../datasets/flights-2013-01.csv');

SELECT session_window.start, session_window.end, tailnum, count(*) AS departures
FROM flights
WHERE tailnum IS NOT NULL
GROUP BY session_window(scheduled, '8 hours'), tailnum
HAVING count(*) >= 4;
