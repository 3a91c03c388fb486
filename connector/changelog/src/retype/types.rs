//! Which columns must be converted, and the types in which they are read first.

use std::sync::Arc;

use crate::filter::Bound;
use crate::schema::{Field, Leaf, Mask, Type};
use crate::{Error, Filter, Result, Setting, View};

/// The changes of type that Iceberg allows in place, in every format version.
pub(crate) fn is_promotion(was: &Type, ty: &Type) -> bool {
    match (was, ty) {
        (Type::Unknown, _) | (Type::Int, Type::Long) | (Type::Float, Type::Double) => true,
        (Type::Decimal { precision: p, scale: s }, Type::Decimal { precision, scale }) => s == scale && p <= precision,
        _ => was == ty,
    }
}

/// The changes of type that Delta allows in place.
pub(crate) fn is_widening(was: &Type, ty: &Type) -> bool {
    let whole_digits = |ty: &Type| match *ty {
        Type::Decimal { precision, scale } => i16::from(precision) - i16::from(scale),
        Type::Int => 10,
        _ => 19,
    };
    match (was, ty) {
        (Type::Int, Type::Double) | (Type::Date, Type::Timestamp { utc: false, .. }) => true,
        (Type::Int | Type::Long, Type::Decimal { .. }) => whole_digits(was) <= whole_digits(ty),
        (Type::Decimal { scale: old, .. }, Type::Decimal { scale: new, .. }) => {
            old <= new && whole_digits(was) <= whole_digits(ty)
        }
        _ => is_promotion(was, ty),
    }
}

/// Whether the files of a field, given by its id, can be read in the second type if they were written in the first.
type ReadsAs<'a> = &'a dyn Fn(i32, &Type, &Type) -> bool;

/// `fields`, with the types of `earlier` wherever its files cannot be read in their own.
pub(crate) fn as_written(fields: &[Field], earlier: &[Field], reads_as: ReadsAs) -> Vec<Field> {
    let written = |field: &Field| {
        let Some(was) = earlier.iter().find(|was| was.id == field.id) else { return field.clone() };
        // A rebuild also drops a default, which old files need and which is written in the old type.
        let reads_as: ReadsAs = if was.default == field.default { reads_as } else { &|_, _, _| false };
        let written = |ty: &Type| type_as_written(field.id, ty, &was.ty, reads_as);
        let default = was.default.clone();
        match &field.mask {
            None => Field { ty: written(&field.ty), default, ..field.clone() },
            Some(Mask::Null) => field.clone(),
            // An old row gets the hash that it was sent with, so its value is not converted first.
            Some(Mask::Hash(ty)) => Field { mask: Some(Mask::Hash(Box::new(written(ty)))), default, ..field.clone() },
        }
    };
    fields.iter().map(written).collect()
}

fn type_as_written(id: i32, ty: &Type, was: &Type, reads_as: ReadsAs) -> Type {
    match (ty, was) {
        (Type::Struct(own), Type::Struct(old)) => Type::Struct(as_written(own, old, reads_as)),
        (Type::List(own), Type::List(old)) => Type::List(Box::new(type_as_written(id, own, old, reads_as))),
        (Type::Map(own), Type::Map(old)) => {
            let half =
                |at: usize| Field { ty: type_as_written(id, &own[at].ty, &old[at].ty, reads_as), ..own[at].clone() };
            Type::Map(Box::new([half(0), half(1)]))
        }
        _ if reads_as(id, was, ty) => ty.clone(),
        _ => was.clone(),
    }
}

/// How the files that a step removes are read, where that is not by its view.
pub(crate) struct OldTypes {
    fields: Vec<Field>,
    /// Bound to the old types, since they decided which rows were sent. Old bounds and partition values fit it too.
    pub filter: Option<Arc<Bound>>,
}

impl OldTypes {
    /// `fields` are all the table's, [as written](as_written). `None` if the view reads none that differs.
    pub fn new(view: &View, mut fields: Vec<Field>) -> Result<Option<Self>> {
        let tested = view.filter.iter().flat_map(|filter| &filter.branches);
        let read: Vec<Field> = view.fields.iter().chain(tested).cloned().collect();
        if as_written(&read, &fields, &|_, _, _| false) == read {
            return Ok(None);
        }
        fields.push(Field::row_id());
        let filter = view.filter.as_deref().map(|filter| bind_again(filter, &fields)).transpose()?;
        Ok(Some(Self { fields, filter }))
    }

    /// `view`, in the old types.
    pub(super) fn view(&self, view: &View) -> View {
        // A column of another kind comes with its old members, and some of those may be excluded or masked.
        let fields = view.redaction.apply(&self.fields, &as_written(&view.fields, &self.fields, &|_, _, _| false));
        let schema = crate::schema::arrow_schema(&fields);
        View { fields, key: view.key.clone(), filter: self.filter.clone(), schema, redaction: view.redaction.clone() }
    }

    /// A key of another kind names other rows, so no consumer could tell which old ones are meant.
    pub fn check_key(&self, view: &View) -> Result<()> {
        // A hash is text, whatever it was made from.
        for Leaf { field, .. } in view.key.iter().filter(|leaf| leaf.field.mask.is_none()) {
            if !Leaf::by_id(&self.fields, field.id).is_some_and(|was| is_same_kind(&was.field.ty, &field.ty)) {
                return Err(retyped_key(field));
            }
        }
        Ok(())
    }
}

fn bind_again(filter: &Bound, fields: &[Field]) -> Result<Arc<Bound>> {
    let bound = Bound::new(&Filter::from_canonical(&filter.text)?, fields).ok();
    bound.filter(|bound| bound.missing == filter.missing).map(Arc::new).ok_or_else(|| {
        Error::history_lost(
            "this step changes the type of a column of the filter, and the filter does not fit the old type. \
             Start again from a commit after it, or run `laketail reload`",
        )
        .about(Setting::Filter)
    })
}

fn is_same_kind(was: &Type, ty: &Type) -> bool {
    use Type::*;
    match (was, ty) {
        (Int | Long | Decimal { .. } | Float | Double, Int | Long | Decimal { .. } | Float | Double) => true,
        (Date | Timestamp { .. }, Timestamp { .. }) | (String, Uuid) => true,
        _ => was == ty,
    }
}

pub(super) fn retyped_key(Field { name, ty, .. }: &Field) -> Error {
    Error::history_lost(format!(
        "this step changes the key column {name:?} to {ty}, so old rows cannot be found by their keys. \
         Start again from a commit after it, or run `laketail reload`"
    ))
}
