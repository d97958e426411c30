-- Processing time: how many rows were read in each second of the wall clock.
CREATE TABLE words (
  word STRING,
  seen AS current_timestamp(),
  WATERMARK FOR seen AS seen - INTERVAL '0 seconds'
) WITH (path = '../datasets/words.csv');

SELECT window.start, count(*) AS words FROM words GROUP BY window(seen, '1 second');
