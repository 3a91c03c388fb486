//! How a failure to get credentials reaches the callers of a store or of Glue.

use crate::{Error, ErrorKind};

/// Their own refusal is tried again, since permissions get mended, and so is a refused login to them.
pub(crate) fn with_refusal_retried(error: Error) -> Error {
    if error.kind() == ErrorKind::Refused { error.with_kind(ErrorKind::Unavailable) } else { error }
}

pub(super) fn store_error(store: &'static str, error: Error) -> object_store::Error {
    object_store::Error::Generic { store, source: with_refusal_retried(error).into() }
}
