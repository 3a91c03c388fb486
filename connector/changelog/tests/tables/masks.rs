//! Masks on what no engine in the Python tests writes: equality deletes, defaults, and ORC and Avro files.

use laketail_changelog::encode::{Dialect, RowWriter};
use laketail_changelog::redaction::{Redaction, Secret, Treatment};
use laketail_changelog::{FullChoice, Ref, Table};
use serde_json::{Value, json};

use crate::reading::{changes_in, step_from};
use crate::writer::{Format, Lake, field, rows, struct_of};

/// RFC 4231's second test case.
const SECRET: &str = "Jefe";
const TEXT: &str = "what do ya want for nothing?";
const HASH: &str = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";

fn choice(table: &Table, columns: &[(&str, Treatment)]) -> FullChoice {
    let rules = columns.iter().map(|(name, treatment)| table.rule(name, *treatment).unwrap()).collect();
    let redaction = Redaction { secret: Some(Secret::new(SECRET)), ..table.redaction(rules).unwrap() };
    FullChoice { redaction, ..FullChoice::default() }
}

fn load(table: &Table, choice: &FullChoice) -> Value {
    let [_, rows] = changes_in(table.plan_full(&table.load(&Ref::Head).unwrap(), choice).unwrap()).unwrap();
    rows
}

#[test]
fn an_equality_delete_matches_the_stored_values() {
    let fields = [field(1, "id", "long"), field(2, "email", "string")];
    for format in [Format::Parquet, Format::Orc, Format::Avro] {
        let mut lake = Lake::new(&fields);
        lake.set_name_mapping(json!([{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["email"]}]));
        let file = lake.file(format, &fields, &rows(json!([[1, TEXT], [2, null]])));
        let first = lake.add(&[file]);
        let deletes = lake.equality_deletes(format, &fields[1..], &rows(json!([[TEXT]])));
        lake.add(&[deletes]);
        let table = lake.open().unwrap();
        for (treatment, deleted, left) in [
            (Treatment::Hash, json!({"id": 1, "email": HASH}), json!({"id": 2, "email": null})),
            (Treatment::Null, json!({"id": 1, "email": null}), json!({"id": 2, "email": null})),
            (Treatment::Exclude, json!({"id": 1}), json!({"id": 2})),
        ] {
            let choice = choice(&table, &[("email", treatment)]);
            let plan = table.plan_full(&step_from(&table, first), &choice).unwrap();
            assert_eq!(changes_in(plan).unwrap(), [json!([deleted]), json!([])], "{format:?}");
            assert_eq!(load(&table, &choice), json!([left]), "{format:?}");
        }
    }
}

#[test]
fn a_default_is_masked_like_any_value() {
    let with_default = |mut field: Value, default: Value| {
        field["initial-default"] = default;
        field
    };
    let id = [field(1, "id", "long")];
    let mut lake = Lake::new(&id);
    let file = lake.file(Format::Parquet, &id, &rows(json!([[1]])));
    lake.add(&[file]);
    let members = [field(5, "zip", "string"), field(6, "phone", "string"), field(7, "ssn", "string")];
    lake.set_schema(&[
        id[0].clone(),
        with_default(field(2, "email", "string"), json!(TEXT)),
        with_default(field(3, "fax", "string"), json!(TEXT)),
        with_default(field(4, "home", struct_of(&members)), json!({"5": TEXT, "6": TEXT, "7": TEXT})),
    ]);
    lake.publish();

    use Treatment::*;
    let table = lake.open().unwrap();
    let columns = [("email", Hash), ("fax", Null), ("home.zip", Hash), ("home.phone", Null), ("home.ssn", Exclude)];
    let choice = choice(&table, &columns);
    let row = |id: Value| json!({"id": id, "email": HASH, "fax": null, "home": {"zip": HASH, "phone": null}});
    assert_eq!(load(&table, &choice), json!([row(json!(1))]));

    let view = table.view_full(None, &choice).unwrap();
    let mut defaults = Vec::new();
    RowWriter::new(&view, &view.defaults().unwrap(), Dialect::Json).write(0, &mut defaults);
    assert_eq!(serde_json::from_slice::<Value>(&defaults).unwrap(), row(Value::Null));
}

#[test]
fn a_name_that_was_given_up_before_the_rule_stays_free() {
    let mut lake = Lake::new(&[field(1, "value", "string")]);
    let old = lake.file(Format::Parquet, &[field(1, "value", "string")], &rows(json!([[TEXT]])));
    let first = lake.add(&[old]);
    lake.set_schema(&[field(1, "email", "string"), field(2, "value", "string")]);
    lake.publish();

    let table = lake.open().unwrap();
    let mut choice = choice(&table, &[("email", Treatment::Hash)]);
    let step = table.load(&Ref::Commit(first)).unwrap();
    table.follow_redaction(&mut choice.redaction, &step).unwrap();
    assert_eq!(changes_in(table.plan_full(&step, &choice).unwrap()).unwrap()[1], json!([{"value": HASH}]));
    assert_eq!(choice.redaction.rules[0].names, ["email"]);
}
