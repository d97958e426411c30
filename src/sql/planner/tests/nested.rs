//! Nested columns, inferred columns, and a table's time zone.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int32Array, ListArray, MapArray, RecordBatch, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::Int32Type;
use arrow::util::display::array_value_to_string;

use super::*;
use crate::sql::plan::Expression;

const LOGS: &str = "CREATE TABLE logs (
    user STRUCT<id: INT, geo: STRUCT<city STRING>>, items ARRAY<STRUCT<sku: STRING, sizes: ARRAY<INT>>>,
    tags MAP<STRING, INT>, codes ARRAY<INT>);";

/// The values of `expression` for the rows of `stored`, which has the columns that it reads.
fn values(expression: &Expression, stored: &RecordBatch) -> String {
    let array = expression.evaluate(stored).unwrap().into_array(stored.num_rows()).unwrap();
    let text = |row| {
        if array.is_null(row) {
            "NULL".to_owned()
        } else {
            array_value_to_string(&array, row).unwrap()
        }
    };
    (0..array.len()).map(text).collect::<Vec<_>>().join(" | ")
}

/// The values of a column that is computed from `stored`, which is declared as `x`.
fn computed(formula: &str, stored: &ArrayRef, options: &str) -> String {
    let declared = type_name(stored.data_type());
    let sql =
        format!("CREATE TABLE n (x {declared}, y AS {formula}) WITH ({options}); SELECT y FROM n");
    let rows = RecordBatch::try_from_iter([("x", stored.clone())]).unwrap();
    values(&planned(&sql, Append).tables.pop().unwrap().columns[0], &rows)
}

#[test]
fn nested_columns_can_be_taken_apart_or_selected_whole() {
    for (query, expected) in [
        (
            "SELECT user.geo.city, l.items[0].sizes[1] AS size, tags['a'] AS a, tags.b, user.* FROM logs l",
            "city STRING, size INT, a INT, b INT, id INT, geo STRUCT<city: STRING>",
        ),
        ("SELECT tags, codes FROM logs", "tags MAP<STRING, INT>, codes ARRAY<INT>"),
        ("SELECT explode(codes), user.id FROM logs", "col INT, id INT"),
        ("SELECT explode_outer(tags) AS (k, v) FROM logs", "k STRING, v INT"),
        (
            "SELECT item.sku, s.size, count(*) n FROM logs LATERAL VIEW explode(items) i AS item
             LATERAL VIEW OUTER explode(item.sizes) s AS size WHERE size > 1 GROUP BY item.sku, size",
            "sku STRING, size INT, n BIGINT",
        ),
        ("SELECT user.geo.city, count(tags) n FROM logs GROUP BY user.geo", "city STRING, n BIGINT"),
        ("SELECT user.geo FROM logs JOIN plain ON user.id = v", "geo STRUCT<city: STRING>"),
    ] {
        assert_eq!(columns(&format!("{LOGS}{query}")), expected);
    }
    for (query, expected) in [
        ("SELECT »user.ip FROM logs", "did you mean id?"),
        ("SELECT »items.sku FROM logs", "explode"),
        ("SELECT 1 + »explode(codes) FROM logs", "LATERAL VIEW"),
        ("SELECT explode(»user) FROM logs", "an array or a map"),
        ("SELECT explode(tags) AS »tag FROM logs", "a map two"),
        ("SELECT 1 FROM logs WHERE »tags = tags", "cannot be compared"),
        ("SELECT 1 FROM logs GROUP BY »codes", "a key cannot be"),
        ("CREATE TABLE x (»a STRUCT<b: INT, B: INT>); SELECT 1", "a name of its own"),
    ] {
        assert_refused(&format!("{LOGS}{query}"), PlanSettings::default(), expected);
    }
}

#[test]
fn functions_of_nested_values_treat_nulls_as_spark_does() {
    let lists = [
        Some(vec![Some(9)]),
        Some(vec![Some(3), None, Some(1)]),
        None,
        Some(vec![Some(2), Some(4)]),
    ];
    let lists: ArrayRef =
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists).slice(1, 3));
    let numbers: ArrayRef = Arc::new(Int32Array::from(vec![1, 2, 3]));
    let nulls = Some(NullBuffer::from(vec![true, false, true]));
    let field = |name, array: &ArrayRef| Field::new(name, array.data_type().clone(), name != "key");
    let structs =
        StructArray::new(vec![field("id", &numbers)].into(), vec![numbers.clone()], nulls.clone());
    let keys: ArrayRef = Arc::new(StringArray::from(vec!["a", "b", "b"]));
    let fields = vec![field("key", &keys), field("value", &numbers)];
    let entries = StructArray::new(fields.clone().into(), vec![keys, numbers], None);
    let entry = Arc::new(Field::new_struct("entries", fields, false));
    let maps = MapArray::new(entry, OffsetBuffer::from_lengths([2, 0, 1]), entries, nulls, false);
    let (structs, maps): (ArrayRef, ArrayRef) = (Arc::new(structs), Arc::new(maps));
    for (stored, formula, expected) in [
        (&lists, "x[1]", "NULL | NULL | 4"),
        (&lists, "try_element_at(x, -3)", "3 | NULL | NULL"),
        (&lists, "size(x)", "3 | NULL | 2"),
        (&lists, "array_contains(x, 1L)", "true | NULL | false"),
        (&lists, "array_contains(x, 4)", "NULL | NULL | true"),
        (&lists, "array_join(sort_array(x), '-', '?')", "?-1-3 | NULL | 2-4"),
        (&structs, "x.id", "1 | NULL | 3"),
        (&maps, "x['a']", "1 | NULL | NULL"),
        (&maps, "element_at(x, 'b') * size(x)", "4 | NULL | 3"),
        (&maps, "map_contains_key(x, 'a')", "true | NULL | false"),
        (&maps, "map_entries(x)[0].value + map_values(x)[0]", "2 | NULL | 6"),
    ] {
        assert_eq!(computed(formula, stored, ""), expected, "{formula}");
    }
}

#[test]
fn the_time_zone_covers_text_that_computed_columns_read() {
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["2024-07-01 12:00:00"]));
    for (formula, expected) in [
        ("hour(CAST(x AS TIMESTAMP))", "10"),
        ("hour(try_to_timestamp(x, 'yyyy-MM-dd HH:mm:ss'))", "10"),
        ("hour(timestamp(x || 'Z'))", "12"),
        ("unix_timestamp(x)", "1719828000"),
    ] {
        assert_eq!(computed(formula, &texts, "time_zone = 'Europe/Paris'"), expected, "{formula}");
    }
}

#[test]
fn columns_that_are_not_declared_are_inferred() {
    let declared =
        "CREATE TABLE x (n AS length(text), WATERMARK FOR t AS t) WITH (path = 'log.csv');";
    assert_eq!(columns(&format!("{declared} SELECT * FROM x")), "t TIMESTAMP, text STRING, n INT");
    assert_eq!(
        steps("SELECT text FROM 'log.csv'", Append),
        ["scan log.csv: text; inferred t TIMESTAMP, text STRING"]
    );
    let twice = plan("SELECT * FROM piped UNION ALL SELECT * FROM Piped", PlanSettings::default());
    assert_eq!(twice.unwrap().tables.len(), 1);
    assert_refused("SELECT * FROM »other", PlanSettings::default(), "--input other=PATH");
    assert_refused("»SELECT * FROM 'other.csv'", PlanSettings::default(), "no such file");
}
