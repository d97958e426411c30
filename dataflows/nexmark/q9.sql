-- Each auction with its winning bid: the highest, and of those the earliest. No auction lasts over
-- 10 seconds; saying so lets the watermark free the join.
-- Input: ebbtide generate nexmark --output data/nexmark/
CREATE TABLE auction (
  id BIGINT, item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT,
  date_time TIMESTAMP, expires TIMESTAMP, seller BIGINT, category BIGINT, extra STRING,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/auction');

CREATE TABLE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, date_time TIMESTAMP, extra STRING,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/bid');

SELECT a.*, b.auction, b.bidder, b.price, b.date_time AS bid_date_time, b.extra AS bid_extra
FROM auction a
JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
  AND b.date_time <= a.date_time + INTERVAL '10 seconds'
QUALIFY row_number() OVER (PARTITION BY a.date_time, a.id ORDER BY b.price DESC, b.date_time) = 1;
