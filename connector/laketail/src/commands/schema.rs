//! `schema`.

use laketail_changelog::{Ref, View};
use laketail_kafka::config::{TopicOptions, topic_name};
use laketail_kafka::events::check_names;
use laketail_pipeline::{Error, Result};

use super::printer::{Printer, with_table};
use super::replaced::replaced_key;
use crate::cli::SchemaArgs;
use crate::ddl::{Feed, System};
use crate::display::{Cell, Grid, Output, csv_line, json_line};

const FIELDS: [&str; 4] = ["name", "type", "id", "key"];

pub fn show(args: &SchemaArgs) -> Result<()> {
    let at = args.at.as_ref().unwrap_or(&Ref::Head);
    with_table(&args.print, at, |printer| {
        printer.replaced_key = replaced_key(&printer.table)?;
        let load = printer.table.load(at)?;
        printer.follow_masks(&load)?;
        let view = printer.table.view_full(Some(load.schema_id), &printer.choice_in(load.schema_id)?)?;
        let text = match args.ddl {
            Some(system) => statements(system, args, printer, &view)?,
            None => listing(printer, &view),
        };
        printer.write(text)
    })
}

fn statements(system: System, args: &SchemaArgs, printer: &Printer, view: &View) -> Result<String> {
    check_names(system.format(), view)?;
    let name = printer.table.name();
    let topic = TopicOptions { topic: args.topic.clone(), ..TopicOptions::default() }.topic_for(name);
    let topic = topic_name(&topic)
        .map_err(|why| Error::usage(format!("its name makes no topic: {why}. Give --topic, here and to `run`")))?;
    system.statements(&Feed {
        name: name.table.clone(),
        topic,
        brokers: args.brokers.clone(),
        fields: view.fields().to_vec(),
        key: view.key().iter().map(|column| column.id).collect(),
    })
}

fn listing(printer: &Printer, view: &View) -> String {
    let rows = rows(view);
    match printer.output {
        Output::Json => rows.into_iter().map(|row| json_line(&FIELDS, row)).collect(),
        Output::Csv => std::iter::once(FIELDS.map(Cell::of).into()).chain(rows).map(csv_line).collect(),
        Output::Table => {
            let names = FIELDS.map(String::from);
            let grid = Grid::new(printer.screen, &names, &rows);
            let mut out = String::new();
            grid.header(&names, &mut out);
            rows.iter().for_each(|row| grid.row(row, &mut out));
            out
        }
    }
}

/// A part of the key that lies inside a struct gets a row of its own, after the columns.
fn rows(view: &View) -> Vec<Vec<Cell>> {
    let key = view.key();
    let row = |name: &str, ty: String, id: i32| {
        vec![Cell::of(name), Cell::of(ty), Cell::of(id), Cell::of(key.iter().any(|column| column.id == id))]
    };
    let columns = view.fields().iter().map(|field| row(&field.name, field.ty.to_string(), field.id));
    let inner = key.iter().filter(|column| view.fields().iter().all(|field| field.id != column.id));
    columns.chain(inner.map(|column| row(&column.name, column.type_name.clone(), column.id))).collect()
}
