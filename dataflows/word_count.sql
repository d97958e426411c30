-- Counts words in 10-minute windows that slide by 5 minutes, waiting 10 minutes for stragglers.
CREATE TABLE words (
  timestamp TIMESTAMP,
  word      STRING,
  WATERMARK FOR timestamp AS timestamp - INTERVAL '10 minutes'
) WITH (path = '../datasets/words.csv');

SELECT window.start, window.end, word, count(*) AS count
FROM words
GROUP BY window(timestamp, '10 minutes', '5 minutes'), word;
