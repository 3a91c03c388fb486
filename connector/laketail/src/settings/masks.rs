//! Exclusions and masks. Those of every source add up, so that one more setting never lets another column flow.

use laketail_changelog::redaction::Treatment;
use laketail_pipeline::config::ReadOptions;

use super::value::Value;

const FORM: &str = "write COLUMN=hash or COLUMN=null";

pub fn add_exclusions(options: &mut ReadOptions, value: &Value) -> Result<(), String> {
    for name in value.names()? {
        if !options.exclude_columns.contains(&name) {
            options.exclude_columns.push(name);
        }
    }
    Ok(())
}

/// Of two masks of one column, the later counts.
pub fn add_masks(options: &mut ReadOptions, value: &Value) -> Result<(), String> {
    let pairs = match value {
        Value::Section(_) => value.pairs("mask", "mask")?,
        _ => {
            value.list()?.iter().flat_map(|text| text.trim().split([',', '\n'])).map(pair).collect::<Result<_, _>>()?
        }
    };
    for (column, mask) in pairs {
        let mask = match mask.trim() {
            "hash" => Treatment::Hash,
            "null" => Treatment::Null,
            _ => return Err(FORM.into()),
        };
        options.masks.retain(|(earlier, _)| *earlier != column);
        options.masks.push((column, mask));
    }
    Ok(())
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (column, mask) = text.rsplit_once('=').filter(|(column, _)| !column.trim().is_empty()).ok_or(FORM)?;
    Ok((column.trim().into(), mask.into()))
}
