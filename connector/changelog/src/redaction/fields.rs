//! A schema with its columns excluded and masked.

use foldhash::HashMap;

use crate::schema::{Field, Mask, Type};
use crate::{ColumnRef, Setting};

/// What becomes of a column's values, from the mildest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Treatment {
    Hash,
    Null,
    Exclude,
}

impl Treatment {
    pub(crate) fn setting(self) -> Setting {
        if self == Self::Exclude { Setting::ExcludeColumns } else { Setting::Mask }
    }
}

/// The fields at any depth, each named by its path. A path passes through a list's items and a map's values.
pub(crate) fn every_field(fields: &[Field]) -> Vec<ColumnRef> {
    let mut found = Vec::new();
    for field in fields {
        found.push(ColumnRef { id: field.id, name: field.name.clone(), type_name: field.ty.to_string() });
        for member in every_field(field.ty.members()) {
            found.push(ColumnRef { name: format!("{}.{}", field.name, member.name), ..member });
        }
    }
    found
}

/// `treatments` go by field id. A struct that loses all its members is left out too. A field that has a mask keeps it.
pub(super) fn treated(fields: &[Field], treatments: &HashMap<i32, Treatment>) -> Vec<Field> {
    let treat = |field: &Field| {
        if field.mask.is_some() {
            return Some(field.clone());
        }
        let members = treated(field.ty.members(), treatments);
        if members.is_empty() && !field.ty.members().is_empty() {
            return None;
        }
        let ty = field.ty.with_members(members);
        match treatments.get(&field.id) {
            None => Some(Field { ty, ..field.clone() }),
            Some(Treatment::Hash) => {
                Some(Field { ty: Type::String, mask: Some(Mask::Hash(Box::new(ty))), ..field.clone() })
            }
            Some(Treatment::Null) => Some(Field { ty, default: None, mask: Some(Mask::Null), ..field.clone() }),
            Some(Treatment::Exclude) => None,
        }
    };
    fields.iter().filter_map(treat).collect()
}
