//! Amazon MSK's IAM token: a presigned request for `kafka-cluster:Connect`, in base64.

use std::time::{Duration, SystemTime};

use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use laketail_changelog::net::{Properties, Token, aws, escape};
use laketail_pipeline::{Error, Result};

use crate::client_options::ClientOptions;

const PREFIX: &str = "sasl.oauthbearer.aws";
const REGION: &str = "sasl.oauthbearer.aws.region";
const IDENTITY_OPTIONS: [&str; 3] = ["profile-name", "role-arn", "role-session-name"];
const LIFE: Duration = Duration::from_secs(900);
const USER_AGENT: &str = concat!("laketail/", env!("CARGO_PKG_VERSION"));

pub struct Msk {
    identity: aws::Identity,
    region: String,
}

impl Msk {
    pub fn new(brokers: &str, options: &mut ClientOptions) -> Result<Self> {
        let named_region = options.take(REGION).or_else(|| region_in(brokers));
        let mut given: Vec<_> = named_region.map(|region| (REGION.to_owned(), region)).into_iter().collect();
        for name in IDENTITY_OPTIONS {
            let key = format!("{PREFIX}.{name}");
            given.extend(options.take(&key).map(|value| (key, value)));
        }
        let identity = aws::Identity::new(&Properties::from_iter(given), PREFIX)?;
        let no_region = || Error::usage(format!("the brokers' names show no AWS region. Give --kafka {REGION}=REGION"));
        let region = identity.region().ok_or_else(no_region)?.to_owned();
        Ok(Self { identity, region })
    }

    pub fn token(&self) -> Result<Token> {
        let unsigned = |error: &dyn std::error::Error| Error::usage(format!("cannot sign a token for MSK: {error}"));
        let credentials = self.identity.credentials()?;
        let now = SystemTime::now();
        let expires_at = credentials.expiry().map_or(now + LIFE, |expiry| expiry.min(now + LIFE));

        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(LIFE);
        let signer = credentials.into();
        let params = SigningParams::builder().identity(&signer).region(&self.region).name("kafka-cluster");
        let params = params.time(now).settings(settings).build().map_err(|error| unsigned(&error))?;

        let mut url = format!("https://kafka.{}.amazonaws.com/?Action=kafka-cluster%3AConnect", self.region);
        let request = SignableRequest::new("GET", url.clone(), std::iter::empty(), SignableBody::Bytes(&[]));
        let signed = request.and_then(|request| sign(request, &params.into())).map_err(|error| unsigned(&error))?;
        let mut query = signed.output().params().to_vec();
        // In the order of AWS's own signers.
        query.sort_by_key(|(name, _)| *name == "X-Amz-Signature");
        query.push(("User-Agent", USER_AGENT.into()));
        for (name, value) in query {
            url += &format!("&{name}={}", escape(&value));
        }
        Ok(Token::new(&URL_SAFE_NO_PAD.encode(url))?.expiring_at(expires_at))
    }
}

/// MSK's hosts end in `.kafka.REGION.amazonaws.com`, or `.kafka-serverless.REGION.amazonaws.com`.
fn region_in(brokers: &str) -> Option<String> {
    let (start, _) = brokers.split_once(".amazonaws.com")?;
    let mut labels = start.rsplit('.');
    let region = labels.next()?;
    labels.next()?.starts_with("kafka").then(|| region.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_msks_own_hosts_give_the_region() {
        let cases = [
            ("b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098,b-2.shop", Some("eu-west-1")),
            ("boot-abc.c1.kafka-serverless.us-east-2.amazonaws.com:9098", Some("us-east-2")),
            ("b-1.shop.abc123.c2.kafka.cn-north-1.amazonaws.com.cn:9098", Some("cn-north-1")),
            ("ec2-1-2-3-4.eu-west-1.compute.amazonaws.com:9098", None),
            ("kafka.example.com:9098", None),
        ];
        for (brokers, region) in cases {
            assert_eq!(region_in(brokers).as_deref(), region);
        }
    }
}
