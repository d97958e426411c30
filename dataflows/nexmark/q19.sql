-- The 10 highest bids in each auction. The earlier bid wins a tie.
-- Input: ebbtide generate nexmark --output data/nexmark/
CREATE TABLE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time TIMESTAMP,
  extra STRING,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/bid');

SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, date_time) AS rank
FROM bid
QUALIFY rank <= 10;
