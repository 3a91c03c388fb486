//! Logging in to the brokers by OAUTHBEARER. librdkafka's own client for it needs curl, so the tokens are made here.

mod google;
mod msk;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use laketail_changelog::net::{Http, HttpSettings, OAuthClient, Token, TokenFile, TokenSource as _};
use laketail_checkpoints::{BearerToken, Connection, Error as StoreError, TokenSource};
use laketail_pipeline::{Error, Kind, Result};

use self::google::Google;
use self::msk::Msk;
use crate::client_options::{ClientOptions, OAuthNames};

const METHOD: &str = "sasl.oauthbearer.method";
const METHODS: &str = "oidc, file, aws_msk_iam or google";
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const GRANT_TYPE: &str = "sasl.oauthbearer.grant.type";
const ISSUER_CA: &str = "https.ca.location";
const OIDC: OAuthNames = OAuthNames {
    url: "sasl.oauthbearer.token.endpoint.url",
    client_id: "sasl.oauthbearer.client.id",
    client_secret: "sasl.oauthbearer.client.secret",
    scope: "sasl.oauthbearer.scope",
};
/// For a token that does not say when it expires.
const ASSUMED_LIFE: Duration = Duration::from_secs(60);

type Pairs = Vec<(String, String)>;

/// `options` are librdkafka's, and those of the login.
pub fn connection(brokers: &str, options: &[(String, String)]) -> Result<Connection> {
    let (own, others): (Pairs, Pairs) = options.iter().cloned().partition(|(key, _)| is_own(key));
    let connection = Connection::new(brokers, others)?;
    let own = own.into_iter().map(|(key, value)| (key.replace(".client.credentials.client.", ".client."), value));
    let mut own = ClientOptions::new("--kafka", own);
    let Some(method) = own.take(METHOD).map(|method| method.to_lowercase()).filter(|method| method != "default") else {
        own.finish(&format!("without {METHOD}"))?;
        if uses_tokens(&connection) && connection.option("enable.sasl.oauthbearer.unsecure.jwt").is_none() {
            return Err(Error::usage(format!("OAUTHBEARER needs a source of tokens. Set {METHOD} to {METHODS}")));
        }
        return Ok(connection);
    };
    if !uses_tokens(&connection) {
        return Err(Error::usage(format!("{METHOD} needs sasl.mechanism=OAUTHBEARER and security.protocol=SASL_SSL")));
    }
    let tokens = Tokens {
        source: Source::new(&method, brokers, &mut own)?,
        extensions: extensions(&mut own)?,
        subject_claim: own.take("sasl.oauthbearer.sub.claim.name").unwrap_or_else(|| "sub".into()),
    };
    own.finish(&format!("with {METHOD}={method}"))?;
    Ok(connection.with_tokens(tokens)?)
}

/// `sasl.oauthbearer.config` is for librdkafka's unsigned test tokens.
fn is_own(key: &str) -> bool {
    key == ISSUER_CA || (key.starts_with("sasl.oauthbearer.") && key != "sasl.oauthbearer.config")
}

fn uses_tokens(connection: &Connection) -> bool {
    let protocol = connection.option("security.protocol").unwrap_or_default().trim().to_uppercase();
    let mechanism = connection.option("sasl.mechanism").or(connection.option("sasl.mechanisms"));
    protocol.starts_with("SASL_") && mechanism.is_some_and(|mechanism| mechanism.trim() == "OAUTHBEARER")
}

/// RFC 7628 allows only letters in a key, and keeps `auth` for the token.
fn extensions(options: &mut ClientOptions) -> Result<Pairs> {
    let pair = |text: &str| {
        let (key, value) = text.split_once('=')?;
        let (key, value) = (key.trim(), value.trim());
        let is_key = !matches!(key, "" | "auth") && key.chars().all(|c| c.is_ascii_alphabetic());
        let is_value = value.chars().all(|c| c.is_ascii_graphic() || c == ' ');
        (is_key && is_value).then(|| (key.to_owned(), value.to_owned()))
    };
    let given = options.take(EXTENSIONS).unwrap_or_default();
    let pairs = given.split(',').filter(|text| !text.trim().is_empty()).map(pair).collect::<Option<_>>();
    pairs.ok_or_else(|| options.wrong(EXTENSIONS, "Write KEY=VALUE,KEY=VALUE in ASCII, with only letters in a key"))
}

enum Source {
    Oidc(Box<OAuthClient>),
    File(TokenFile),
    Msk(Msk),
    Google(Google),
}

impl Source {
    fn new(method: &str, brokers: &str, options: &mut ClientOptions) -> Result<Self> {
        match method {
            "oidc" => Ok(Self::Oidc(Box::new(oidc(options)?))),
            "file" => Ok(Self::File(TokenFile::new(options.require("sasl.oauthbearer.token.file")?))),
            "aws_msk_iam" => Msk::new(brokers, options).map(Self::Msk),
            "google" => Google::new(options).map(Self::Google),
            _ => Err(options.wrong(METHOD, &format!("Write {METHODS}"))),
        }
    }

    fn newest(&self) -> Result<Token> {
        match self {
            Self::Oidc(client) => Ok(client.log_in()?),
            Self::File(file) => Ok(file.token()?),
            Self::Msk(msk) => msk.token(),
            Self::Google(google) => google.token(),
        }
    }
}

fn oidc(options: &mut ClientOptions) -> Result<OAuthClient> {
    if options.take(GRANT_TYPE).is_some_and(|grant| grant != "client_credentials") {
        return Err(options.wrong(GRANT_TYPE, "It has only client_credentials; for another grant, use a token file"));
    }
    let mut settings = HttpSettings::default();
    // `probe` asks librdkafka for the system's authorities, which are always trusted here.
    settings.ca_file = options.take(ISSUER_CA).filter(|path| path != "probe").map(PathBuf::from);
    options.oauth_client(&OIDC, Http::new(&settings)?)
}

struct Tokens {
    source: Source,
    extensions: Pairs,
    subject_claim: String,
}

impl TokenSource for Tokens {
    fn fetch(&self) -> Result<BearerToken, StoreError> {
        let token = self.source.newest().map_err(|error| {
            let cause = format!("cannot get a token for Kafka: {error}");
            match error.kind() {
                Kind::Unavailable => StoreError::Unavailable(cause),
                Kind::Usage => StoreError::Config(cause),
                _ => StoreError::Refused(cause),
            }
        })?;
        let subject = token.claim(&self.subject_claim);
        let principal = subject.as_ref().and_then(|subject| subject.as_str()).unwrap_or("unknown");
        let expires_at = token.expires_at().unwrap_or_else(|| SystemTime::now() + ASSUMED_LIFE);
        BearerToken::new(token.value(), principal, &self.extensions, expires_at)
            .ok_or_else(|| StoreError::Refused("cannot use the token for Kafka: its subject has a NUL".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SASL: &str = "security.protocol=SASL_SSL sasl.mechanism=OAUTHBEARER";
    const LOGIN: &str = "sasl.oauthbearer.method=oidc sasl.oauthbearer.token.endpoint.url=https://127.0.0.1:1/t \
                         sasl.oauthbearer.client.credentials.client.id=me sasl.oauthbearer.client.secret=hidden";

    #[test]
    fn a_wrong_option_is_named_and_its_value_is_not() {
        let cases = [
            (SASL.to_owned(), "needs a source of tokens"),
            (LOGIN.to_owned(), "needs sasl.mechanism=OAUTHBEARER"),
            (format!("{SASL} sasl.oauthbearer.client.secret=hidden"), "without sasl.oauthbearer.method"),
            (format!("{SASL} {METHOD}=hidden"), METHODS),
            (format!("{SASL} {METHOD}=file"), "needs --kafka sasl.oauthbearer.token.file"),
            (format!("{SASL} {LOGIN} sasl.oauthbearer.client.id="), "needs --kafka sasl.oauthbearer.client.id"),
            (format!("{SASL} {LOGIN} sasl.oauthbearer.token.endpoint.url=hidden"), "begins with https://"),
            (format!("{SASL} {LOGIN} sasl.oauthbearer.assertion.file=hidden"), "assertion.file is not an option"),
            (format!("{SASL} {LOGIN} {GRANT_TYPE}=hidden"), "only client_credentials"),
            (format!("{SASL} {LOGIN} {EXTENSIONS}=pool_id=hidden"), "only letters in a key"),
        ];
        for (options, words) in cases {
            let pairs = options.split_whitespace().filter_map(|pair| pair.split_once('='));
            let pairs: Pairs = pairs.map(|(key, value)| (key.into(), value.into())).collect();
            let error = connection("127.0.0.1:1", &pairs).err().unwrap();
            assert_eq!(error.kind(), Kind::Usage, "{error}");
            assert!(error.to_string().contains(words) && !error.to_string().contains("hidden"), "{error}");
        }
    }
}
