//! The setups that the AWS SDK would refuse or misdirect. `object_store`'s own providers serve them.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::{self, error::CredentialsError};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredentialProvider};
use url::Url;

use super::settings::domain;
use crate::net::{Http, is_loopback, retries};
use crate::{Error, Result};

/// The providers do not say when their keys expire, but renew them five minutes before.
const ASSUMED_LIFE: Duration = Duration::from_secs(60);

/// All that one provider needs and nothing else, so that `object_store` cannot choose another.
pub(super) type Config = Vec<(Key, String)>;
/// Looks up an environment variable.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The SDK would send the token to `AWS_ENDPOINT_URL`, which may name only a store.
pub(super) fn web_identity(variable: Variables, region: &str) -> Option<Config> {
    if variable("AWS_ENDPOINT_URL").is_none() || variable("AWS_ENDPOINT_URL_STS").is_some() {
        return None;
    }
    let mut config = vec![
        (Key::WebIdentityTokenFile, variable("AWS_WEB_IDENTITY_TOKEN_FILE")?),
        (Key::RoleArn, variable("AWS_ROLE_ARN")?),
        (Key::StsEndpoint, format!("https://sts.{region}.{}", domain(region))),
    ];
    config.extend(variable("AWS_ROLE_SESSION_NAME").map(|name| (Key::RoleSessionName, name)));
    Some(config)
}

/// Over plain HTTP the SDK asks only an agent on loopback, or at the addresses of ECS and EKS.
pub(super) fn container(variable: Variables) -> Option<Config> {
    let uri = variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")?;
    let url = Url::parse(&uri).ok()?;
    let host = url.host_str()?;
    let is_usual = is_loopback(host) || ["169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"].contains(&host);
    if url.scheme() != "http" || is_usual || variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").is_some() {
        return None;
    }
    let token_file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")?;
    Some(vec![(Key::ContainerCredentialsFullUri, uri), (Key::ContainerAuthorizationTokenFile, token_file)])
}

/// The SDK speaks only the second version of the metadata service, which some agents that play it lack.
pub(super) fn instance(variable: Variables) -> Option<Config> {
    let mut config = vec![(Key::ImdsV1Fallback, variable("AWS_IMDSV1_FALLBACK")?)];
    let endpoint = variable("AWS_METADATA_ENDPOINT").or_else(|| variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"));
    config.extend(endpoint.map(|endpoint| (Key::MetadataEndpoint, endpoint.trim_end_matches('/').into())));
    Some(config)
}

/// Nobody is contacted yet.
pub(super) fn provider(config: Config, http: &Http) -> Result<AwsCredentialProvider> {
    let builder = config.into_iter().fold(AmazonS3Builder::new(), |all, (key, value)| all.with_config(key, value));
    // A provider comes only with a store.
    let store = builder.with_bucket_name("unused").with_http_connector(http.clone()).with_retry(retries()).build();
    let store = store.map_err(|error| Error::usage(format!("cannot set up AWS credentials: {error}")))?;
    Ok(store.credentials().clone())
}

pub(super) async fn fetch(provider: &AwsCredentialProvider) -> provider::Result {
    let keys = provider.get_credential().await.map_err(|error| {
        // A URL's query or a reply's body may hold a token.
        let text = error.to_string();
        CredentialsError::provider_error(text.split(['?', '<', '{']).next().unwrap_or_default().to_owned())
    })?;
    let expiry = SystemTime::now() + ASSUMED_LIFE;
    Ok(Credentials::new(&keys.key_id, &keys.secret_key, keys.token.clone(), Some(expiry), "laketail"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among<'a>(pairs: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<String> + 'a {
        |name| pairs.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).into())
    }

    #[test]
    fn a_web_identity_is_not_shown_to_a_store() {
        let variables = [
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "token"),
            ("AWS_ROLE_ARN", "role"),
            ("AWS_ENDPOINT_URL", "https://store.example"),
            ("AWS_ENDPOINT_URL_STS", "https://sts.example"),
        ];
        let config = web_identity(&among(&variables[..3]), "eu-west-3").unwrap();
        assert!(config.contains(&(Key::StsEndpoint, "https://sts.eu-west-3.amazonaws.com".into())));
        assert_eq!(web_identity(&among(&variables), "eu-west-3"), None);
        assert_eq!(web_identity(&among(&variables[..2]), "eu-west-3"), None);
    }

    #[test]
    fn the_sdk_keeps_the_agents_that_it_takes() {
        let is_beyond = |uri| {
            let variables =
                [("AWS_CONTAINER_CREDENTIALS_FULL_URI", uri), ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token")];
            container(&among(&variables)).is_some()
        };
        assert!(is_beyond("http://agent.example/keys"));
        for uri in ["https://agent.example/keys", "http://localhost:1/keys", "http://169.254.170.23/v1/credentials"] {
            assert!(!is_beyond(uri), "{uri}");
        }
    }
}
