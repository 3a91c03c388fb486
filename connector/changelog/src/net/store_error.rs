//! How a failure to get credentials passes through `object_store`.

use crate::{Error, ErrorKind};

/// A store's own refusal is tried again, since permissions get mended, and so is a refused login to it.
pub(super) fn store_error(store: &'static str, error: Error) -> object_store::Error {
    let error = if error.kind() == ErrorKind::Refused { error.with_kind(ErrorKind::Unavailable) } else { error };
    object_store::Error::Generic { store, source: error.into() }
}
