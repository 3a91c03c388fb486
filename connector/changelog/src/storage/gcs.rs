//! The client of a bucket in Google Cloud Storage.

use std::sync::Arc;

use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use object_store::{ObjectStore, StaticCredentialProvider};

use super::setup;
use super::signer::Signer;
use super::transport::Transport;
use crate::net::{Http, Properties, google, retries};
use crate::{Error, Result, Setting};

const IMPERSONATED_ACCOUNT: &str = "gcs.impersonate.service-account";

pub(super) fn client(bucket: &str, properties: &Properties, http: Http) -> Result<Arc<dyn ObjectStore>> {
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retries())
        .with_http_connector(Transport { http, signer: Signer::Unneeded, region: None });
    if let Some(host) = properties.get("gcs.service.host") {
        builder = builder.with_base_url(host.trim_end_matches('/'));
    }
    let fixed = |token: &str| Arc::new(StaticCredentialProvider::new(GcpCredential { bearer: token.trim().into() }));
    let is_anonymous = properties.flag("gcs.no-auth") == Some(true)
        || builder.get_config_value(&Key::SkipSignature).is_some_and(|value| setup::is_on(&value));
    // GOOGLE_SERVICE_ACCOUNT and its like are `object_store`'s own variables, which Google's library does not know.
    let has_own_account =
        [Key::ServiceAccount, Key::ServiceAccountKey].iter().any(|key| builder.get_config_value(key).is_some());
    builder = match properties.get("gcs.oauth2.token") {
        _ if is_anonymous => builder.with_skip_signature(true).with_credentials(fixed("")),
        Some(token) => builder.with_credentials(fixed(token)),
        None if properties.get(IMPERSONATED_ACCOUNT).is_some() => {
            return Err(Error::usage(format!(
                "the property {IMPERSONATED_ACCOUNT} is not supported. Give credentials that impersonate that \
                 account, as a file in the property gcp.auth.credentials-path"
            ))
            .about(Setting::Property));
        }
        None if has_own_account && !google::Identity::is_given(properties) => builder,
        None => builder.with_credentials(Arc::new(google::Identity::new(properties)?)),
    };
    setup::built(builder.build(), properties)
}
