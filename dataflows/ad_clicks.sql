-- Each ad that was shown, with its click if one came within five minutes. An ad with no click comes
-- out once the watermark shows that none can come.
CREATE TABLE impressions (
  shown      TIMESTAMP,
  impression BIGINT,
  campaign   STRING,
  WATERMARK FOR shown AS shown - INTERVAL '1 minute'
) WITH (path = '../datasets/impressions.csv');

CREATE TABLE clicks (
  clicked    TIMESTAMP,
  impression BIGINT,
  WATERMARK FOR clicked AS clicked - INTERVAL '1 minute'
) WITH (path = '../datasets/clicks.csv');

SELECT i.impression, campaign, shown, clicked
FROM impressions i
LEFT JOIN clicks c
  ON c.impression = i.impression AND clicked BETWEEN shown AND shown + INTERVAL '5 minutes';
