-- Local item suggestion: who in three states is selling in category 10? A seller may have joined at
-- any time, so the join keeps its rows.
-- Input: ebbtide generate nexmark --output data/nexmark/
CREATE TABLE person (
  id BIGINT, name STRING, city STRING, state STRING, date_time TIMESTAMP,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/person');

CREATE TABLE auction (
  id BIGINT, date_time TIMESTAMP, seller BIGINT, category BIGINT,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/auction');

SELECT p.name, p.city, p.state, a.id
FROM auction a JOIN person p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA');
