-- Hot items: every 2 seconds, the auctions with the most bids in the last 10. All that tie come
-- out.
-- Input: ebbtide generate nexmark --output data/nexmark/
CREATE TABLE bid (
  auction BIGINT, date_time TIMESTAMP,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/bid');

CREATE VIEW counts AS
SELECT window, auction, count(*) AS bids
FROM bid GROUP BY window(date_time, '10 seconds', '2 seconds'), auction;

CREATE VIEW peaks AS SELECT window, max(bids) AS bids FROM counts GROUP BY window;

SELECT window.start, window.end, auction, bids FROM counts JOIN peaks USING (window, bids);
