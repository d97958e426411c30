-- The Yahoo Streaming Benchmark: how often each campaign's ads are viewed in each 10 seconds.
-- Input: ebbtide generate ysb --output data/ysb/
CREATE TABLE events (
  ad_id STRING, event_type STRING, event_time TIMESTAMP,
  WATERMARK FOR event_time AS event_time - INTERVAL '4 seconds'
) WITH (path = '../data/ysb/events');

CREATE TABLE campaigns (ad_id STRING, campaign_id STRING)
WITH (path = '../data/ysb/campaigns', static = true);

SELECT window.start, campaign_id, count(*) AS views
FROM events JOIN campaigns USING (ad_id)
WHERE event_type = 'view'
GROUP BY window(event_time, '10 seconds'), campaign_id;
