-- User sessions: how many bids each bidder makes before pausing for over 10 seconds.
-- Input: ebbtide generate nexmark --output data/nexmark/
CREATE TABLE bid (
  bidder BIGINT, date_time TIMESTAMP,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/bid');

SELECT bidder, count(*) AS bids, session_window.start, session_window.end
FROM bid GROUP BY session_window(date_time, '10 seconds'), bidder;
