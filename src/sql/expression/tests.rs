//! Expressions against Spark's answers, over one row of known values.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::ScalarValue;

use super::print::constant_sql;
use super::{describe_error, type_name};
use crate::sql::plan::{Expression, Operator, PlanSettings};
use crate::sql::planner::plan;

/// The columns are computed from a stored one, so that they are not folded as constants.
const TABLE: &str = "CREATE TABLE r (
    blank STRING,
    i AS CAST(blank || '7' AS INT),
    zero AS CAST(blank || '0' AS INT),
    big AS CAST(blank || '9223372036854775807' AS BIGINT),
    x AS CAST(blank || '2.675' AS DOUBLE),
    nan AS CAST(blank || 'NaN' AS DOUBLE),
    price AS CAST(blank || '12.35' AS DECIMAL(18, 2)),
    s AS blank || 'Éclair 12,b',
    t AS CAST(blank || '2024-02-29 13:45:10.25' AS TIMESTAMP),
    d AS CAST(blank || '2024-01-31' AS DATE),
    missing AS try_cast(blank AS INT),
    no_text AS nullif(blank, ''))";

fn evaluate_all(expressions: &[Expression], input: &RecordBatch) -> Result<Vec<ArrayRef>, String> {
    let evaluate = |e: &Expression| e.evaluate(input)?.into_array(input.num_rows());
    expressions.iter().map(|e| evaluate(e).map_err(|error| describe_error(&error))).collect()
}

/// The value and type of `expression`, or the error in planning or evaluating it.
fn evaluate(expression: &str) -> Result<String, String> {
    let sql = format!("{TABLE}; SELECT {expression} AS result, blank FROM r");
    let plan = plan(&sql, PlanSettings::default(), &|_, _| Err(String::new()))
        .map_err(|error| error.to_string())?;
    let Operator::Project { columns, .. } = &plan.root.operator else { panic!("no projection") };
    let schema = Schema::new(vec![Field::new("blank", DataType::Utf8, true)]);
    let blanks = Arc::new(StringArray::from(vec![""; 3]));
    let stored = RecordBatch::try_new(Arc::new(schema), vec![blanks]).unwrap();
    let table = &plan.tables[0];
    let rows = RecordBatch::try_new(table.schema.clone(), evaluate_all(&table.columns, &stored)?);
    let rows = rows.unwrap();
    assert_eq!(evaluate_all(columns, &rows.slice(0, 0))?[0].len(), 0, "{expression}");
    let result = RecordBatch::try_new(plan.root.schema.clone(), evaluate_all(columns, &rows)?);
    let value = ScalarValue::try_from_array(result.expect(expression).column(0), 2).unwrap();
    Ok(format!("{} {}", constant_sql(&value), type_name(&value.data_type())))
}

/// Each line is `expression => value TYPE`, or `expression => ! part of the error`.
fn check(cases: &str) {
    let mut wrong = Vec::new();
    for case in cases.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (expression, expected) = case.split_once(" => ").unwrap();
        match (evaluate(expression), expected.strip_prefix("! ")) {
            (Ok(found), None) if found == expected => {}
            (Err(error), Some(part)) if error.contains(part) => {}
            (found, _) => wrong.push(format!("{case}, but found {found:?}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn literals() {
    check(
        r#"
        -2147483648 => -2147483648 INT
        2147483648 => 2147483648 BIGINT
        1.50 => 1.50 DECIMAL(3,2)
        0.05 => 0.05 DECIMAL(2,2)
        1e3 => 1000.0 DOUBLE
        1.5D => 1.5 DOUBLE
        5L => 5 BIGINT
        10m => ! not a number
        "it's" || 'a\tb''' => 'it\'sa	b\'' STRING
        r'\d' || '\\d' || '\u00e9' => '\\d\\dé' STRING
        CAST(NULL AS DATE) => NULL DATE
        "#,
    );
}

#[test]
fn arithmetic_is_checked() {
    check(
        "
        i + 1 => 8 INT
        i / 2 => 3.5 DOUBLE
        -i div 2 => -3 BIGINT
        -i % 2 => -1 INT
        pmod(-i, 3) => 2 INT
        i + '1' => 8 BIGINT
        i * 1F => 7.0 DOUBLE
        i & 3 | 8 => 11 INT
        shiftleft(i, 33) + shiftright(-8, 1) => 10 INT
        missing / zero => NULL DOUBLE
        i + NULL => NULL INT
        big + 1 => ! overflow in big + 1, which is 9223372036854775807 + 1
        i * 2147483647 => ! overflow
        abs(-big - 1) => ! overflow
        -(-big - 1) => ! overflow
        i / zero => ! division by zero
        x / zero => ! division by zero
        x % -0D => ! division by zero
        price / zero => ! division by zero
        1 / 0 => ! line 13
        try_divide(i, zero) => NULL DOUBLE
        try_add(big, 1) => NULL BIGINT
        s + s => ! STRING + STRING cannot be computed
        ",
    );
}

#[test]
fn decimals_have_sparks_types() {
    check(
        "
        price + 1 => 13.35 DECIMAL(19,2)
        price * i => 86.45 DECIMAL(29,2)
        price * 1.5 => 18.525 DECIMAL(21,3)
        price / 3 => 4.116667 DECIMAL(22,6)
        price / price => 1.00000000000000000000 DECIMAL(38,20)
        price % 5 => 2.35 DECIMAL(3,2)
        price div 5 => 2 BIGINT
        price * 2D => 24.7 DOUBLE
        abs(-price) => 12.35 DECIMAL(18,2)
        CAST(price AS DECIMAL(38, 10)) * CAST(0.0000001 AS DECIMAL(38, 10)) => 0.000001 DECIMAL(38,6)
        CAST(big AS DECIMAL(38, 0)) * big * big => ! overflow
        ",
    );
}

#[test]
fn mathematics() {
    check(
        "
        round(x, 2) => 2.68 DOUBLE
        round(-i / 2) => -4.0 DOUBLE
        round(price, 1) => 12.4 DECIMAL(18,1)
        round(i * 5, -1) => 40 INT
        round(nan, 1) => NaN DOUBLE
        bround(i / 2) || bround(-5 / 2) || bround(x - 0.1) => '4.0-2.03.0' STRING
        bround(x, 2) || bround(2.665D, 2) || bround(2.6651D, 2) => '2.682.662.67' STRING
        bround(price, 1) || bround(0.1 - price, 1) => '12.4-12.2' STRING
        bround(i * 5 - 10, -1) => 20 INT
        bround(nan, 1) => NaN DOUBLE
        factorial(i) + positive(i) => 5047 BIGINT
        factorial(i * 3) => NULL BIGINT
        ~i => -8 INT
        ~x => ! does not take
        bit_count(i) + getbit(i, 1) + bit_get(i, 3) => 4 INT
        shiftrightunsigned(-i, 28) => 15 INT
        sec(zero) + asinh(zero) + acosh(zero + 1) + atanh(zero) => 1.0 DOUBLE
        round(cot(i) * tan(i) + csc(i) * sin(i), 9) => 2.0 DOUBLE
        floor(-x) => -3 BIGINT
        ceil(price) => 13 DECIMAL(17,0)
        floor(price, 1) => 12.3 DECIMAL(18,1)
        log(e()) => 1.0 DOUBLE
        log(2, 8) => 3.0 DOUBLE
        ln(zero) => NULL DOUBLE
        pow(2, i) => 128.0 DOUBLE
        sqrt(-i) => NaN DOUBLE
        hypot(3, i - 3) => 5.0 DOUBLE
        atan2(zero, i) => 0.0 DOUBLE
        width_bucket(x, 0, 10, 5) => 2 BIGINT
        greatest(i, missing, 3L) => 7 BIGINT
        greatest(x, -nan) => NaN DOUBLE
        least(s, 'A') => 'A' STRING
        isnan(missing) => false BOOLEAN
        nanvl(nan, 1) => 1.0 DOUBLE
        ",
    );
}

#[test]
fn comparisons_and_logic() {
    check(
        "
        nan = -nan AND -nan > x AND -0D = x * 0 => true BOOLEAN
        i = '7' AND x > '2.5' AND t > '2024-02-29' AND d < t => true BOOLEAN
        i = 'seven' => ! unreadable text
        t > 5 => ! TIMESTAMP and INT cannot be compared
        missing <=> NULL => true BOOLEAN
        i IN (1, NULL) => NULL BOOLEAN
        i NOT IN (1, 2.5) => true BOOLEAN
        i IN (zero, i) => true BOOLEAN
        -0D * i IN (0, 1) => true BOOLEAN
        (i, zero) IN ((0, 7), (1, 1), (7, 0.0)) => true BOOLEAN
        (i, zero) NOT IN ((7, 1), (1, 0)) => true BOOLEAN
        (i, missing) IN ((7, 1)) => false BOOLEAN
        (i, missing) = (7, NULL) AND (i, s) <> (7, 'a') => true BOOLEAN
        (i, zero) IN ((7, 0), 7) => ! compared with 2 values
        i BETWEEN 1 AND 7 => true BOOLEAN
        (missing > 1) IS NOT TRUE => true BOOLEAN
        zero <> 0 AND i / zero > 1 => false BOOLEAN
        zero = 0 OR i / zero > 1 => true BOOLEAN
        missing > 0 AND i / 1 > 9 => false BOOLEAN
        missing > 0 OR i / 1 > 9 => NULL BOOLEAN
        if(zero = 0, 0, i / zero) => 0.0 DOUBLE
        CASE WHEN i > 9 THEN 1 / 0 END => NULL DOUBLE
        CASE i WHEN 1 THEN 'a' WHEN 7 THEN 'b' END => 'b' STRING
        coalesce(missing, i, i div zero) => 7 BIGINT
        nvl(missing, 1.5) => 1.5 DECIMAL(11,1)
        nullif(i, 7) => NULL INT
        NOT i => ! must be BOOLEAN
        ",
    );
}

#[test]
fn casts() {
    check(
        "
        CAST(-x AS INT) => -2 INT
        CAST(-price AS INT) => -12 INT
        CAST(x AS DECIMAL(4, 2)) => 2.68 DECIMAL(4,2)
        CAST(price AS DECIMAL(2, 1)) => ! overflow
        CAST(big AS INT) => ! overflow
        CAST(nan AS BIGINT) => ! overflow
        CAST(s AS INT) => ! which is CAST('Éclair 12,b' AS INT)
        try_cast('1.5' AS INT) => NULL INT
        int(' 7 ') => 7 INT
        CAST(i AS BOOLEAN) => true BOOLEAN
        CAST(i > 1 AS DECIMAL(3, 1)) => 1.0 DECIMAL(3,1)
        CAST(i * 1e7 AS STRING) => '7.0E7' STRING
        string(-1.25e-4) || string(1e308 * -i) => '-1.25E-4-Infinity' STRING
        CAST(t AS STRING) => '2024-02-29 13:45:10.25' STRING
        CAST(t AS BIGINT) => 1709214310 BIGINT
        CAST(t AS DOUBLE) => 1.70921431025E9 DOUBLE
        CAST(i AS TIMESTAMP) => TIMESTAMP '1970-01-01 00:00:07' TIMESTAMP
        date('2024-03') => DATE '2024-03-01' DATE
        '2024-03-01T23:00:00-05:00'::DATE => DATE '2024-03-01' DATE
        CAST(d AS INT) => ! DATE cannot be cast to INT
        ",
    );
}

#[test]
fn strings() {
    check(
        "
        upper(s) || lower(s) => 'ÉCLAIR 12,Béclair 12,b' STRING
        initcap('a-b cD') => 'A-b Cd' STRING
        length(s) + octet_length(s) => 23 INT
        substring(s, 2, 3) || substr(s, -2) || substring(s FROM 0 FOR 1) => 'cla,bÉ' STRING
        left(s, 2) || right(s, 1) || left(s, -1) => 'Écb' STRING
        trim('x', trim(' x' || s || ' ')) => 'Éclair 12,b' STRING
        trim(LEADING 'É' FROM s) || rtrim('b,', s) => 'clair 12,bÉclair 12' STRING
        lpad(i, 3, '0') || rpad(s, 2) || lpad(s, -1) => '007Éc' STRING
        concat(s, no_text) => NULL STRING
        concat_ws('-', i, no_text, 'x') => '7-x' STRING
        concat_ws('-', split(s, ' ')) => 'Éclair-12,b' STRING
        replace(s, 'clair') || replace(s, '', 'x') => 'É 12,bÉclair 12,b' STRING
        translate(s, 'lc,', 'L') => 'ÉLair 12b' STRING
        instr(s, 'a') + locate('l', s, 4) + position('1' IN s) => 12 INT
        split_part(s, ',', -1) || split_part(s, ',', 3) => 'b' STRING
        split_part(s, ',', 0) => ! zero
        substring_index(s, ' ', 1) => 'Éclair' STRING
        reverse(repeat(i || 'a', 2)) || space(1) => 'a7a7 ' STRING
        contains(s, 'air') AND startswith(s, 'É') AND endswith(s, 'b') => true BOOLEAN
        format_string('%03d %s %.1f', i, 'a', x) => '007 a 2.7' STRING
        ascii('a' || s) + levenshtein(s, 'Éclair') => 102 INT
        char(i + 58) || hex(i + 10) || soundex('Miller') => 'A11M460' STRING
        xxhash64(blank || 'Spark') = xxhash64('Spark') => true BOOLEAN
        crc32(blank || 'Spark') => 1557323817 BIGINT
        left(sha1(blank || 'Spark'), 6) || left(sha2(blank || 'Spark', 256), 6) => '85f595529bc3' STRING
        parse_url('http://a.org/p?q=' || i, 'QUERY', 'q') => '7' STRING
        try_url_decode(blank || '%zz') => NULL STRING
        try_parse_url('http://a.org/p?q=' || i, 'HOST') => 'a.org' STRING
        bin(i) || elt(i - 5, 'a', 'b') || bit_length(s) => '111b96' STRING
        elt(i, 'a', 'b') => ! out of bounds
        find_in_set('b', s) + find_in_set('12,b', s) => 2 INT
        luhn_check(i || '9927398713') => true BOOLEAN
        url_decode(url_encode(s)) => 'Éclair 12,b' STRING
        get_json_object('{\"a\": [1.50, {\"b\": \"x\"}]}', '$.a[1].b') => 'x' STRING
        get_json_object('{\"a\": null}', '$.a') => NULL STRING
        ",
    );
}

#[test]
fn patterns_and_arrays() {
    check(
        r"
        s LIKE '_cl%' AND s NOT LIKE '%\_%' AND s ILIKE '%AIR%' => true BOOLEAN
        s RLIKE '\\d{2}' AND NOT s RLIKE '^\\w' => true BOOLEAN
        regexp_extract(s, '([0-9]+),(x)?') || regexp_extract(s, 'z', 0) => '12' STRING
        regexp_extract(s, '[0-9]+') => ! no group 1
        regexp_replace(s, '(\\d)', '$1st\\$') => 'Éclair 1st$2st$,b' STRING
        i || '%' LIKE '_!%' ESCAPE '!' AND s NOT LIKE '%!%' ESCAPE '!' => true BOOLEAN
        s RLIKE '(?=a)' => ! look-around
        split(s, '[ ,]')[1] || element_at(split(s, ' '), -1) => '1212,b' STRING
        split(s, ',')[2] => ! no such element
        get(split(s, ','), 2) => NULL STRING
        size(split('a,,', ',')) + size(split(s, '', 3)) => 6 INT
        array_min(split(s, '[ ,]')) || array_max(split(s, '[ ,]')) => '12Éclair' STRING
        array_max(split(no_text, ',')) => NULL STRING
        array_contains(split(s, ','), 'b') => true BOOLEAN
        array_join(sort_array(split(s, '[ ,]'), false), '') => 'Éclairb12' STRING
        ",
    );
}

#[test]
fn dates_and_times() {
    check(
        "
        concat_ws(' ', year(t), quarter(t), month(t), day(t), hour(t), minute(t), second(t)) => '2024 1 2 29 13 45 10' STRING
        concat_ws(' ', dayofweek(t), weekday(t), dayofyear(t), weekofyear(d), dayname(t)) => '5 3 60 5 Thu' STRING
        extract(HOUR FROM t) + date_part('dow', t) => 18 INT
        extract(SECOND FROM t) => 10.250000 DECIMAL(8,6)
        date_format(t, 'yyyy/MM/dd hh:mm a') => '2024/02/29 01:45 PM' STRING
        date_trunc('WEEK', t) => TIMESTAMP '2024-02-26 00:00:00' TIMESTAMP
        trunc(t, 'quarter') => DATE '2024-01-01' DATE
        to_timestamp(i || '/3/2024', 'd/M/yyyy') => TIMESTAMP '2024-03-07 00:00:00' TIMESTAMP
        to_date(s, 'd/M/yyyy') => ! does not fit the pattern
        try_to_timestamp(s) => NULL TIMESTAMP
        from_unixtime(unix_timestamp(t)) => '2024-02-29 13:45:10' STRING
        timestamp_millis(unix_millis(t)) = t => true BOOLEAN
        timestamp_seconds(1.5) => TIMESTAMP '1970-01-01 00:00:01.5' TIMESTAMP
        t + INTERVAL '36 hours' - INTERVAL 1 DAY 30 MINUTES => TIMESTAMP '2024-03-01 01:15:10.25' TIMESTAMP
        t - INTERVAL '1' YEAR + i * INTERVAL -1 SECOND => TIMESTAMP '2023-02-28 13:45:03.25' TIMESTAMP
        d + INTERVAL 1 MONTH + INTERVAL '1 day' + 1 => DATE '2024-03-02' DATE
        CAST(t - date_trunc('hour', t) AS BIGINT) => 2710 BIGINT
        t - d > INTERVAL '29 days' => true BOOLEAN
        make_timestamp(2024, 2, 29, i + 6, 45, 10.25) = t => true BOOLEAN
        datediff(t, d) => 29 INT
        date_add(d, 1) = date_sub(make_date(2024, 2, 2), 1) => true BOOLEAN
        add_months(d, 1) = last_day(t) => true BOOLEAN
        next_day(d, 'MON') => DATE '2024-02-05' DATE
        months_between('1997-02-28 10:30:00', '1996-10-30') => 3.94959677 DOUBLE
        timestampdiff(HOUR, t, d) => -709 BIGINT
        timestampdiff(MONTH, d, t) => 0 BIGINT
        timestampadd(QUARTER, 1, d) => TIMESTAMP '2024-04-30 00:00:00' TIMESTAMP
        from_utc_timestamp(t, 'Asia/Kolkata') => TIMESTAMP '2024-02-29 19:15:10.25' TIMESTAMP
        to_utc_timestamp(t, blank || 'America/New_York') => TIMESTAMP '2024-02-29 18:45:10.25' TIMESTAMP
        from_utc_timestamp(t, '+05:30') => TIMESTAMP '2024-02-29 19:15:10.25' TIMESTAMP
        from_utc_timestamp(t, 'Mars') => ! not a time zone
        year(i) => ! year needs a timestamp
        ",
    );
}

#[test]
fn the_deepest_expression_runs_on_an_ordinary_stack() {
    assert_eq!(evaluate(&format!("i{}", " + i".repeat(240))).unwrap(), "1687 INT");
    let choices = "if(i / 1 > 9, 0, ".repeat(45) + "i" + &")".repeat(45);
    assert_eq!(evaluate(&choices).unwrap(), "7 INT");
}

#[test]
fn the_reference_lists_every_function() {
    let reference = include_str!("../../../docs/sql.md");
    for name in super::functions::names().filter(|name| name.starts_with(char::is_alphabetic)) {
        assert!(reference.to_lowercase().contains(&format!("`{name}`")), "{name}");
    }
}
