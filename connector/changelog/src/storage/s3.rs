//! The client of a bucket in S3, or in a store that speaks its protocol.

use std::sync::Arc;

use object_store::ObjectStore;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredentialProvider};

use super::bucket_region::BucketRegion;
use super::remote_signing::{RemoteSigning, RequestSigner};
use super::setup;
use super::signer::Signer;
use super::transport::Transport;
use crate::net::{Http, Properties, aws, retries};
use crate::{Error, Result, Setting};

/// With no endpoint, AWS's bucket of the same name would be read.
pub(super) fn client_of_another_store(
    scheme: &str,
    bucket: &str,
    properties: &Properties,
    http: Http,
    remote: Option<Arc<dyn RequestSigner>>,
) -> Result<Arc<dyn ObjectStore>> {
    if properties.get("s3.endpoint").is_none() && endpoint_of_environment(&AmazonS3Builder::from_env()).is_none() {
        return Err(Error::usage(format!(
            "{scheme}://{bucket} is on {scheme} storage, which is not supported unless it speaks S3. If it does, give \
             its address as the property s3.endpoint"
        ))
        .about(Setting::Property));
    }
    client(bucket, properties, http, remote)
}

pub(super) fn client(
    bucket: &str,
    properties: &Properties,
    http: Http,
    remote: Option<Arc<dyn RequestSigner>>,
) -> Result<Arc<dyn ObjectStore>> {
    let settings = aws::Settings::read(properties, "s3")?;
    let region = settings.region.as_deref().unwrap_or(aws::DEFAULT_REGION);
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_region(region).with_retry(retries());
    let is_at_aws = properties.get("s3.endpoint").is_none() && endpoint_of_environment(&builder).is_none();
    let builder = encrypting(addressing(builder, bucket, region, properties)?, properties)?;

    let is_anonymous = properties.flag("s3.anonymous") == Some(true) || is_on(&builder, Key::SkipSignature);
    let (builder, signer) = if let Some(remote) = remote {
        (builder.with_skip_signature(true), Signer::Remote(Arc::new(RemoteSigning::new(remote, region))))
    } else if is_anonymous {
        (builder.with_skip_signature(true), Signer::Unneeded)
    } else {
        let credentials: AwsCredentialProvider = Arc::new(aws::Identity::of(&settings, &http)?);
        (builder.with_credentials(credentials.clone()), Signer::S3 { credentials, region: region.into() })
    };
    let discovers = properties.flag("s3.cross-region-access-enabled") != Some(false);
    let region = discovers.then(|| Arc::new(BucketRegion::new(region, is_at_aws)));
    setup::built(builder.with_http_connector(Transport { http, signer, region }).build(), properties)
}

fn endpoint_of_environment(builder: &AmazonS3Builder) -> Option<String> {
    builder.get_config_value(&Key::S3Endpoint).or_else(|| builder.get_config_value(&Key::Endpoint))
}

fn is_on(builder: &AmazonS3Builder, key: Key) -> bool {
    builder.get_config_value(&key).is_some_and(|value| setup::is_on(&value))
}

/// Sets the endpoint, and whether the bucket goes into its host or its path.
fn addressing(
    builder: AmazonS3Builder,
    bucket: &str,
    region: &str,
    properties: &Properties,
) -> Result<AmazonS3Builder> {
    let wants_host =
        properties.flag("s3.force-virtual-addressing").or(properties.flag("s3.path-style-access").map(|path| !path));
    let bucket_label = format!("{bucket}.");
    let (mut url, wants_host) = match (properties.get("s3.endpoint"), endpoint_of_environment(&builder), wants_host) {
        (Some(text), ..) => (setup::endpoint("the property s3.endpoint", text)?, wants_host == Some(true)),
        (None, Some(text), Some(true)) => {
            let url = setup::endpoint("AWS_ENDPOINT_URL", &text)?;
            if url.domain().is_some_and(|domain| domain.starts_with(&bucket_label)) {
                return Ok(builder.with_virtual_hosted_style_request(true));
            }
            (url, true)
        }
        (None, Some(_), Some(false)) => return Ok(builder.with_virtual_hosted_style_request(false)),
        (None, Some(_), None) => return Ok(builder),
        // Its endpoint is that of the bucket's zone.
        (None, None, _) if is_on(&builder, Key::S3Express) => return Ok(builder),
        (None, None, _) => {
            let url = setup::endpoint("the region's endpoint", &format!("s3.{region}.{}", aws::domain(region)))?;
            (url, wants_host.unwrap_or_else(|| is_on(&builder, Key::VirtualHostedStyleRequest)))
        }
    };
    // An IP address has no room for the bucket.
    let host = url.domain().filter(|_| wants_host).map(|domain| format!("{bucket_label}{domain}"));
    let is_in_host = host.is_some_and(|host| url.set_host(Some(&host)).is_ok());
    let builder = builder.with_config(Key::S3Endpoint, url.as_str().trim_end_matches('/'));
    Ok(builder.with_virtual_hosted_style_request(is_in_host))
}

/// By Iceberg's `s3.sse.` properties. A customer's key is needed to read too.
fn encrypting(builder: AmazonS3Builder, properties: &Properties) -> Result<AmazonS3Builder> {
    let wrong = |message: &str| Error::usage(message).about(Setting::Property);
    let kind = properties.get("s3.sse.type").unwrap_or("none").to_ascii_lowercase();
    let key = properties.get("s3.sse.key").map(str::trim);
    let algorithm = match (&*kind, key) {
        ("none", _) => return Ok(builder),
        ("kms", Some(key)) => return Ok(builder.with_sse_kms_encryption(key)),
        ("dsse-kms", Some(key)) => return Ok(builder.with_dsse_kms_encryption(key)),
        ("custom", Some(key)) => return Ok(builder.with_ssec_encryption(key)),
        ("custom", None) => return Err(wrong("s3.sse.type=custom needs the property s3.sse.key")),
        ("s3", _) => "AES256",
        ("kms", None) => "aws:kms",
        ("dsse-kms", None) => "aws:kms:dsse",
        _ => return Err(wrong("the property s3.sse.type must be none, s3, kms, dsse-kms or custom")),
    };
    // `object_store` has no other way to name this setting.
    let setting = "aws_server_side_encryption".parse().map_err(|error| setup::failed(&error, properties))?;
    Ok(builder.with_config(setting, algorithm))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The endpoint, and whether it holds the bucket.
    fn address(environment: Option<&str>, region: &str, properties: &[(&str, &str)]) -> (String, bool) {
        let builder = environment.into_iter().fold(AmazonS3Builder::new(), AmazonS3Builder::with_endpoint);
        let builder = addressing(builder, "lake", region, &properties.iter().copied().collect()).unwrap();
        (endpoint_of_environment(&builder).unwrap(), is_on(&builder, Key::VirtualHostedStyleRequest))
    }

    #[test]
    fn the_bucket_is_in_the_host_or_in_the_path() {
        let by_host = [("s3.path-style-access", "false")];
        assert_eq!(address(None, "eu-west-1", &[]), ("https://s3.eu-west-1.amazonaws.com".into(), false));
        assert_eq!(address(None, "cn-north-1", &by_host), ("https://lake.s3.cn-north-1.amazonaws.com.cn".into(), true));
        for given in ["https://s3.example", "https://lake.s3.example"] {
            assert_eq!(address(Some(given), "a", &by_host), ("https://lake.s3.example".into(), true));
        }
        assert_eq!(address(Some("http://127.0.0.1:9000"), "a", &by_host), ("http://127.0.0.1:9000".into(), false));
    }
}
