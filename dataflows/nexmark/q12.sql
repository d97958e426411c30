-- Each bidder's bids in 10 seconds of processing time. The windows follow the wall clock, so two
-- runs differ.
-- Input: ebbtide generate nexmark --output data/nexmark/
CREATE TABLE bid (
  bidder BIGINT, arrived AS current_timestamp(),
  WATERMARK FOR arrived AS arrived
) WITH (path = '../../data/nexmark/bid');

SELECT bidder, count(*) AS bids, window.start, window.end
FROM bid GROUP BY window(arrived, '10 seconds'), bidder;
