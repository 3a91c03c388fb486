//! Iceberg's fields and types, from their JSON.

use iceberg::spec::PrimitiveType;
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Flaw, flaw};
use crate::schema::{Field, MAX_DEPTH, Type};

/// `depth` is that of the struct which holds it.
pub(super) fn parse_field(json: &Value, depth: usize) -> Result<Field, Flaw> {
    Ok(Field {
        id: i32::deserialize(&json["id"])?,
        name: String::deserialize(&json["name"])?,
        ty: parse_type(&json["type"], depth + 1)?,
        default: json.get("initial-default").cloned(),
        mask: None,
    })
}

fn fields(json: &Value, depth: usize) -> Result<Vec<Field>, Flaw> {
    let Some(all) = json["fields"].as_array() else { return flaw("a struct has no fields") };
    all.iter().map(|field| parse_field(field, depth)).collect()
}

fn parse_type(json: &Value, depth: usize) -> Result<Type, Flaw> {
    if depth > MAX_DEPTH {
        return flaw(format!("its types nest deeper than the limit of {MAX_DEPTH}"));
    }
    let inner = |key| parse_type(&json[key], depth + 1);
    Ok(match (json.as_str(), json["type"].as_str()) {
        (Some(name), _) => primitive(name)?,
        (_, Some("struct")) => Type::Struct(fields(json, depth)?),
        (_, Some("list")) => Type::List(Box::new(inner("element")?)),
        (_, Some("map")) => Type::map(inner("key")?, inner("value")?),
        _ => return flaw(format!("the type {} is not supported", json["type"])),
    })
}

fn primitive(name: &str) -> Result<Type, Flaw> {
    let unsupported = || Flaw(format!("the type {name:?} is not supported"));
    let lower = name.to_ascii_lowercase();
    // The `iceberg` crate does not know these.
    match lower.split('(').next().unwrap_or_default().trim() {
        "unknown" => return Ok(Type::Unknown),
        "variant" => return Ok(Type::Variant),
        "geometry" | "geography" => return Ok(Type::Binary),
        _ => {}
    }
    Ok(match serde_json::from_value(Value::String(lower)).map_err(|_| unsupported())? {
        PrimitiveType::Boolean => Type::Boolean,
        PrimitiveType::Int => Type::Int,
        PrimitiveType::Long => Type::Long,
        PrimitiveType::Float => Type::Float,
        PrimitiveType::Double => Type::Double,
        PrimitiveType::Decimal { precision: precision @ 1..=38, scale: scale @ 0..=38 } => {
            Type::Decimal { precision: precision as u8, scale: scale as i8 }
        }
        PrimitiveType::Decimal { .. } => return Err(unsupported()),
        PrimitiveType::Date => Type::Date,
        PrimitiveType::Time => Type::Time,
        PrimitiveType::Timestamp => Type::Timestamp { nanos: false, utc: false },
        PrimitiveType::Timestamptz => Type::Timestamp { nanos: false, utc: true },
        PrimitiveType::TimestampNs => Type::Timestamp { nanos: true, utc: false },
        PrimitiveType::TimestamptzNs => Type::Timestamp { nanos: true, utc: true },
        PrimitiveType::String => Type::String,
        PrimitiveType::Uuid => Type::Uuid,
        PrimitiveType::Fixed(_) | PrimitiveType::Binary => Type::Binary,
    })
}
