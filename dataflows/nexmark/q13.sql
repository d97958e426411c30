-- Side input: each bid, with a value from a table that does not change.
-- Input: ebbtide generate nexmark --output data/nexmark/
CREATE TABLE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, date_time TIMESTAMP,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/bid');

CREATE TABLE side_input (key BIGINT, value STRING)
WITH (path = '../../data/nexmark/side_input', static = true);

SELECT b.auction, b.bidder, b.price, b.date_time, s.value
FROM bid b JOIN side_input s ON b.auction % 10000 = s.key;
