-- Each bid with the id of its channel: fixed for four channels, and otherwise taken from the URL.
-- Input: ebbtide generate nexmark --output data/nexmark/
CREATE TABLE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time TIMESTAMP,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/bid');

CREATE VIEW identified AS
SELECT auction, bidder, price, channel,
       CASE lower(channel)
         WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
         ELSE regexp_extract(url, '(?:&|^)channel_id=([^&]*)', 1)
       END AS channel_id
FROM bid;

SELECT * FROM identified WHERE channel_id <> '';
