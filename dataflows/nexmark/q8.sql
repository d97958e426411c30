-- New users: the people who joined and opened an auction in the same 10-second window.
-- Input: ebbtide generate nexmark --output data/nexmark/
CREATE TABLE person (
  id BIGINT, name STRING, date_time TIMESTAMP,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/person');

CREATE TABLE auction (
  date_time TIMESTAMP, seller BIGINT,
  WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
) WITH (path = '../../data/nexmark/auction');

CREATE VIEW newcomers AS
SELECT window, id, name FROM person GROUP BY window(date_time, '10 seconds'), id, name;

CREATE VIEW sellers AS
SELECT window, seller AS id FROM auction GROUP BY window(date_time, '10 seconds'), seller;

SELECT id, name, window.start FROM newcomers JOIN sellers USING (window, id);
