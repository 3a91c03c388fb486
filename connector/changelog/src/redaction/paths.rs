//! A data file's path can hold its partition's values, as in `orders/email=ann@example.com/1.parquet`.

use std::borrow::Cow;

use super::rules::Redaction;
use crate::Error;

impl Redaction {
    /// `text`, without the values in its paths' folders. A folder's name need not be its column's, so all are left out.
    pub(crate) fn conceal_paths<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some((folders, file)) = text.rsplit_once('/').filter(|_| !self.is_empty()) else { return text.into() };
        let mut concealed = String::new();
        for folder in folders.split('/') {
            match folder.split_once('=') {
                Some((name, _)) => concealed.extend([name, "=*/"]),
                None => concealed.extend([folder, "/"]),
            }
        }
        (concealed + file).into()
    }

    pub(crate) fn conceal_error(&self, error: Error) -> Error {
        if self.is_empty() { error } else { error.reworded(|text| self.conceal_paths(text).into()) }
    }
}
