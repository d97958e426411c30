-- The average winning price in each category. No auction lasts over 10 seconds; saying so lets the
-- watermark free the join.
-- Input: ebbtide generate nexmark --output data/nexmark/
CREATE TABLE auction (
  id BIGINT, date_time TIMESTAMP, expires TIMESTAMP, category BIGINT,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/auction');

CREATE TABLE bid (
  auction BIGINT, price BIGINT, date_time TIMESTAMP,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/bid');

CREATE VIEW sales AS
SELECT a.category, max(b.price) AS price
FROM auction a
JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
  AND b.date_time <= a.date_time + INTERVAL '10 seconds'
GROUP BY a.date_time, a.id, a.category;

SELECT category, avg(price) AS average_price FROM sales GROUP BY category;
