//! A data file's path can hold its partition's values, as in `orders/email=ann@example.com/1.parquet`.

use std::borrow::Cow;

use super::rules::Redaction;
use crate::Error;

impl Redaction {
    /// `text`, without the values in its paths' folders. A folder's name need not be its column's, so all are left out.
    pub(crate) fn conceal_paths<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.is_empty() {
            return text.into();
        }
        // A store's own error repeats the path in a URL. Google's has its slashes encoded too.
        without_values(&without_values(text, "=", &["/"]), "%3D", &["/", "%2F"]).into()
    }

    pub(crate) fn conceal_error(&self, error: Error) -> Error {
        if self.is_empty() { error } else { error.reworded(|text| self.conceal_paths(text).into()) }
    }
}

/// Puts `*` for what lies between each `equals` and the next of `slashes`.
fn without_values(text: &str, equals: &str, slashes: &[&str]) -> String {
    let mut concealed = String::new();
    let mut rest = text;
    while let Some((name, value)) = rest.split_once(equals)
        && let Some(end) = slashes.iter().filter_map(|slash| value.find(slash)).min()
    {
        concealed.extend([name, equals, "*"]);
        rest = &value[end..];
    }
    concealed + rest
}
