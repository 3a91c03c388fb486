//! Keys with `//` in them, which stores allow and `object_store`'s paths cannot hold.
//!
//! In a path, a placeholder stands for each empty segment. It is taken out of a request on its way to the store, and
//! put into a listing on its way back.

use bytes::Bytes;
use http::uri::InvalidUri;
use object_store::client::HttpRequest;
use object_store::path::Path;

/// Letters and digits only, so that no escaping changes it.
const PLACEHOLDER: &str = "EmptySegment7c1f0e5ab94d";

pub(super) fn path_of(key: &str) -> Option<Path> {
    let segments = key.split_terminator('/').map(|segment| if segment.is_empty() { PLACEHOLDER } else { segment });
    Path::parse(segments.collect::<Vec<_>>().join("/")).ok()
}

pub(super) fn without_placeholders(text: &str) -> String {
    text.replace(PLACEHOLDER, "")
}

/// A listing whose keys `object_store` can parse. A page token may change too, and is restored when it is sent back.
pub(super) fn with_placeholders(listing: Bytes) -> Bytes {
    let Ok(text) = str::from_utf8(&listing) else { return listing };
    let mut text = text.to_owned();
    for tag in ["<Key>", "<Prefix>", "<Name>"] {
        text = text.replace(&format!("{tag}/"), &format!("{tag}{PLACEHOLDER}/"));
    }
    // Matches do not overlap, so a longer run of slashes takes a second pass.
    let filled = format!("/{PLACEHOLDER}/");
    text.replace("//", &filled).replace("//", &filled).into()
}

/// Gives a request the key as the store has it. If that changes its address, this says so.
pub(super) fn restore(request: &mut HttpRequest) -> Result<bool, InvalidUri> {
    if !request.uri().path_and_query().is_some_and(|target| target.as_str().contains(PLACEHOLDER)) {
        return Ok(false);
    }
    *request.uri_mut() = without_placeholders(&request.uri().to_string()).parse()?;
    Ok(true)
}

/// For a location with `//` in its key: its start, up to and including the first, and the whole with single slashes.
pub(super) fn start_and_folded(location: &str) -> Option<(&str, String)> {
    let (scheme, rest) = location.split_once("://")?;
    let after = &rest[rest.find("//")? + 2..];
    let segments: Vec<_> = rest.split('/').filter(|segment| !segment.is_empty()).collect();
    Some((&location[..location.len() - after.len()], format!("{scheme}://{}", segments.join("/"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_run_of_slashes_survives_a_path_and_a_listing() {
        for key in ["a/b", "a//b", "/a", "//a////b"] {
            let path = path_of(key).unwrap();
            assert_eq!(without_placeholders(path.as_ref()), key);
            assert_eq!(with_placeholders(format!("<Key>{key}</Key>").into()), format!("<Key>{path}</Key>"));
        }
    }
}
