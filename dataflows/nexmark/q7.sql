-- The highest bid of each 10 seconds. All that tie come out.
-- Input: ebbtide generate nexmark --output data/nexmark/
CREATE TABLE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, date_time TIMESTAMP, extra STRING,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/bid');

CREATE VIEW peaks AS
SELECT window, max(price) AS price FROM bid GROUP BY window(date_time, '10 seconds');

SELECT b.auction, b.price, b.bidder, b.date_time, b.extra
FROM bid b
JOIN peaks p ON b.price = p.price AND b.date_time >= p.window.start AND b.date_time < p.window.end;
