//! What setting up a client takes, for any cloud.

use std::sync::Arc;

use object_store::ObjectStore;
use url::Url;

use crate::net::Properties;
use crate::{Error, Result, Setting};

/// `origin` names the setting that gave `text`.
pub(super) fn endpoint(origin: &str, text: &str) -> Result<Url> {
    let url = Url::parse(&if text.contains("://") { text.into() } else { format!("https://{text}") }).ok();
    let is_plain =
        |url: &Url| matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.query().is_none();
    url.filter(is_plain).ok_or_else(|| {
        Error::usage(format!("{origin} is not a URL. Write it as https://HOST:PORT")).about(Setting::Property)
    })
}

pub(super) fn built(
    store: object_store::Result<impl ObjectStore>,
    properties: &Properties,
) -> Result<Arc<dyn ObjectStore>> {
    Ok(Arc::new(store.map_err(|error| failed(&error, properties))?))
}

pub(super) fn failed(error: &object_store::Error, properties: &Properties) -> Error {
    let cause = properties.redact(&error.to_string());
    Error::usage(format!("cannot set up the storage client: {cause}. Check its properties")).about(Setting::Property)
}

/// As `object_store` reads a switch in the environment.
pub(super) fn is_on(value: &str) -> bool {
    matches!(&*value.to_ascii_lowercase(), "1" | "true" | "on" | "yes" | "y")
}
