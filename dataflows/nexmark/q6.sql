-- Each seller's average winning price over their last 10 auctions. No auction lasts over 10
-- seconds; saying so lets the watermark free the join.
-- Input: ebbtide generate nexmark --output data/nexmark/
CREATE TABLE auction (
  id BIGINT, date_time TIMESTAMP, expires TIMESTAMP, seller BIGINT,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/auction');

CREATE TABLE bid (
  auction BIGINT, price BIGINT, date_time TIMESTAMP,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/bid');

CREATE VIEW sales AS
SELECT a.id, a.seller, a.expires, max(b.price) AS price
FROM auction a
JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
  AND b.date_time <= a.date_time + INTERVAL '10 seconds'
GROUP BY a.date_time, a.id, a.seller, a.expires;

CREATE VIEW latest_sales AS
SELECT seller, price FROM sales
QUALIFY row_number() OVER (PARTITION BY seller ORDER BY expires DESC, id DESC) <= 10;

SELECT seller, avg(price) AS average_price FROM latest_sales GROUP BY seller;
