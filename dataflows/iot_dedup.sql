-- Drops messages that a device delivered more than once. The timestamp is part of the key, so each
-- key is freed as soon as the watermark passes it.
CREATE TABLE messages (
  id        STRING,
  timestamp TIMESTAMP,
  celsius   DOUBLE,
  WATERMARK FOR timestamp AS timestamp - INTERVAL '10 minutes'
) WITH (path = '../datasets/sensors.jsonl');

SELECT DISTINCT ON (id, timestamp) * FROM messages;
