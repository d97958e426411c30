"""Nexmark and the Yahoo benchmark as batch SQL for DuckDB, which needs no watermark or bound."""


def columns(text: str) -> dict[str, str]:
    """From `name:TYPE`, or a bare name for a string."""
    pairs = (column.partition(":") for column in text.split())
    return {name: type or "VARCHAR" for name, _, type in pairs}


# By workload, then by table.
TABLES = {
    "nexmark": {
        "person": columns(
            "id:BIGINT name email_address credit_card city state date_time:TIMESTAMP extra"
        ),
        "auction": columns(
            "id:BIGINT item_name description initial_bid:BIGINT reserve:BIGINT date_time:TIMESTAMP "
            "expires:TIMESTAMP seller:BIGINT category:BIGINT extra"
        ),
        "bid": columns(
            "auction:BIGINT bidder:BIGINT price:BIGINT channel url date_time:TIMESTAMP extra"
        ),
        "side_input": columns("key:BIGINT value"),
    },
    "ysb": {
        "events": columns(
            "user_id page_id ad_id ad_type event_type event_time:TIMESTAMP ip_address"
        ),
        "campaigns": columns("ad_id campaign_id"),
    },
}

# Up to 18 digits, a decimal is one machine word.
EUROS = "0.908 * price::DECIMAL(14, 0)"
TEN_SECONDS = "time_bucket(INTERVAL 10 SECOND, date_time)"
VALID_BIDS = """
    auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires"""
BANDS = ("true", "price < 10000", "price BETWEEN 10000 AND 999999", "price >= 1000000")


def in_bands(*counted: str) -> str:
    counts = (f"count({what}) FILTER ({band})" for what in counted for band in BANDS)
    return ", ".join(count.removesuffix(" FILTER (true)") for count in counts)


STATISTICS = in_bands("*", "DISTINCT bidder", "DISTINCT auction")

QUERIES = {
    "q0": "SELECT auction, bidder, price, date_time, extra FROM bid",
    "q1": f"SELECT auction, bidder, {EUROS}, date_time, extra FROM bid",
    "q2": "SELECT auction, price FROM bid WHERE auction % 123 = 0",
    "q3": """
        SELECT name, city, state, a.id FROM auction a JOIN person p ON seller = p.id
        WHERE category = 10 AND state IN ('OR', 'ID', 'CA')""",
    "q4": f"""
        SELECT category, sum(final) / count(*)
        FROM (SELECT id, category, max(price) AS final FROM {VALID_BIDS} GROUP BY ALL)
        GROUP BY category""",
    # Counts 2-second panes, then adds each pane to its five windows.
    "q5": """
        WITH panes AS (
            SELECT time_bucket(INTERVAL 2 SECOND, date_time) AS pane, auction, count(*) AS n
            FROM bid GROUP BY ALL
        ), windows AS (
            SELECT pane - to_seconds(back) AS start, auction, sum(n)::BIGINT AS bids
            FROM panes, range(0, 10, 2) AS shifts(back) GROUP BY ALL
        )
        SELECT start, start + INTERVAL 10 SECOND, auction, bids FROM windows
        QUALIFY bids = max(bids) OVER (PARTITION BY start)""",
    "q6": f"""
        SELECT seller, sum(final) / count(*) FROM (
            SELECT id, seller, expires, max(price) AS final FROM {VALID_BIDS}
            GROUP BY id, seller, expires
            QUALIFY row_number() OVER (PARTITION BY seller ORDER BY expires DESC, id DESC) <= 10
        ) GROUP BY seller""",
    "q7": f"""
        SELECT auction, price, bidder, date_time, extra FROM bid
        WHERE ({TEN_SECONDS}, price) IN (SELECT {TEN_SECONDS}, max(price) FROM bid GROUP BY ALL)""",
    "q8": f"""
        SELECT DISTINCT id, name, start FROM (SELECT id, name, {TEN_SECONDS} AS start FROM person)
        SEMI JOIN (SELECT seller AS id, {TEN_SECONDS} AS start FROM auction) USING (id, start)""",
    "q9": f"""
        SELECT a.*, b.auction, bidder, price, b.date_time, b.extra FROM {VALID_BIDS}
        QUALIFY row_number() OVER (PARTITION BY id ORDER BY price DESC, b.date_time) = 1""",
    "q10": """
        SELECT auction, bidder, price, date_time, extra,
               strftime(date_time, '%Y-%m-%d'), strftime(date_time, '%H:%M')
        FROM bid""",
    # A pane as long as the gap cannot hold two sessions, so only panes need sorting.
    "q11": f"""
        WITH panes AS (
            SELECT bidder, min(date_time) AS lo, max(date_time) + INTERVAL 10 SECOND AS hi,
                   count(*) AS n
            FROM bid GROUP BY bidder, {TEN_SECONDS}
        ), marked AS (
            SELECT *, coalesce(lo > lag(hi) OVER (PARTITION BY bidder ORDER BY lo), true) AS opens
            FROM panes
        ), numbered AS (
            SELECT *, sum(opens::INT) OVER (PARTITION BY bidder ORDER BY lo) AS session FROM marked
        )
        SELECT bidder, sum(n)::BIGINT, min(lo), max(hi) FROM numbered GROUP BY bidder, session""",
    # A batch is processed at one instant.
    "q12": """
        SELECT bidder, count(*) AS bids,
               time_bucket(INTERVAL 10 SECOND, make_timestamp(epoch_us(now()))) AS start,
               start + INTERVAL 10 SECOND
        FROM bid GROUP BY bidder""",
    "q13": """
        SELECT auction, bidder, price, date_time, value
        FROM bid JOIN side_input ON auction % 10000 = key""",
    "q14": f"""
        SELECT auction, bidder, {EUROS} AS euros,
               CASE WHEN hour(date_time) IN (7, 19) THEN 'otherTime'
                    WHEN hour(date_time) BETWEEN 8 AND 18 THEN 'dayTime' ELSE 'nightTime' END,
               date_time, extra, strlen(extra) - strlen(replace(extra, 'c', ''))
        FROM bid WHERE euros > 1000000 AND euros < 50000000""",
    "q15": f"SELECT date_time::DATE, {STATISTICS} FROM bid GROUP BY ALL",
    "q16": f"""
        SELECT channel, date_time::DATE, strftime(max(date_time), '%H:%M'), {STATISTICS}
        FROM bid GROUP BY ALL""",
    "q17": f"""
        SELECT auction, date_time::DATE, {in_bands("*")},
               min(price), max(price), sum(price) / count(*), sum(price)::BIGINT
        FROM bid GROUP BY ALL""",
    "q18": """
        FROM bid
        QUALIFY row_number() OVER (PARTITION BY bidder, auction ORDER BY date_time DESC) = 1""",
    "q19": """
        SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, date_time) AS place
        FROM bid QUALIFY place <= 10""",
    "q20": """
        SELECT b.*, a.* EXCLUDE id FROM bid b JOIN auction a ON auction = id
        WHERE category = 10""",
    "q21": """
        SELECT auction, bidder, price, channel,
               CASE lower(channel)
                   WHEN 'apple' THEN '0' WHEN 'google' THEN '1'
                   WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
                   ELSE split_part(split_part(url, '&channel_id=', 2), '&', 1) END
        FROM bid
        WHERE contains(url, '&channel_id=')
           OR lower(channel) IN ('apple', 'google', 'facebook', 'baidu')""",
    "q22": """
        SELECT auction, bidder, price, channel, parts[4], parts[5], parts[6]
        FROM (SELECT *, string_split(url, '/') AS parts FROM bid)""",
    "ysb": """
        SELECT time_bucket(INTERVAL 10 SECOND, event_time), campaign_id, count(*)
        FROM events JOIN campaigns USING (ad_id) WHERE event_type = 'view' GROUP BY ALL""",
}


def workload_of(query: str) -> str:
    return "ysb" if query == "ysb" else "nexmark"


def compared(query: str) -> str:
    """The part of a query's `result` that does not depend on the wall clock."""
    if query == "q12":
        return "SELECT bidder, sum(bids) FROM result GROUP BY bidder"
    return "FROM result"
