//! How a schema registry is reached and logged in to, by the option names of Confluent's clients.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use laketail_changelog::net::{Http, HttpSettings, Properties, Token, TokenFile, TokenSource, google};
use laketail_pipeline::{Error, Result};

use crate::client_options::{ClientOptions, OAuthNames};

const TIMEOUT: Duration = Duration::from_secs(15);
const SOURCE: &str = "bearer.auth.credentials.source";
const TOKEN: &str = "bearer.auth.token";
const TOKEN_FILE: &str = "bearer.auth.token.file";
const OAUTH: OAuthNames = OAuthNames {
    url: "bearer.auth.issuer.endpoint.url",
    client_id: "bearer.auth.client.id",
    client_secret: "bearer.auth.client.secret",
    scope: "bearer.auth.scope",
};
/// The option that implies each source of tokens.
const IMPLIED_SOURCES: [(&str, &str); 3] = [(TOKEN, "STATIC_TOKEN"), (TOKEN_FILE, "FILE"), (OAUTH.url, "OAUTHBEARER")];
/// Confluent Cloud wants these beside a token.
const HEADERS: [(&str, &str); 2] = [
    ("bearer.auth.logical.cluster", "target-sr-cluster"),
    ("bearer.auth.identity.pool.id", "confluent-identity-pool-id"),
];

pub struct Login {
    pub http: Http,
    /// For every request. Basic authentication is among them.
    pub headers: Vec<(&'static str, String)>,
    pub tokens: Option<Box<dyn TokenSource>>,
}

impl Login {
    /// `in_url` is the `authorization` header for a user and password in the URL. Nobody is contacted yet.
    pub fn new(in_url: Option<String>, ca_file: Option<&Path>, options: &[(String, String)]) -> Result<Self> {
        let mut options = ClientOptions::new("--schema-registry-option", options.iter().cloned());
        let http = http(ca_file, &mut options)?;
        let tokens = tokens(&http, &mut options)?;
        let in_option = options.take("basic.auth.user.info").map(|pair| format!("Basic {}", STANDARD.encode(pair)));
        let mut headers: Vec<_> = in_url.into_iter().chain(in_option).map(|basic| ("authorization", basic)).collect();
        if headers.len() + usize::from(tokens.is_some()) > 1 {
            return Err(Error::usage("the schema registry has two logins")
                .with_advice("Give only one of a user in its URL, basic.auth.user.info and a bearer token"));
        }
        for (key, header) in HEADERS {
            headers.extend(options.take(key).map(|value| (header, value)));
        }
        options.finish("with this login")?;
        Ok(Self { http, headers, tokens })
    }
}

fn http(ca_file: Option<&Path>, options: &mut ClientOptions) -> Result<Http> {
    let mut settings = HttpSettings::default();
    settings.timeout = Some(TIMEOUT);
    settings.ca_file = ca_file.map(PathBuf::from);
    settings.client_key = options.take("ssl.key.location").map(PathBuf::from);
    if settings.client_key.is_some() || options.has("ssl.certificate.location") {
        settings.client_certificate = Some(options.require("ssl.certificate.location")?.into());
    }
    Http::new(&settings).map_err(|error| {
        Error::from(error).with_advice("Check --schema-registry-ca, ssl.certificate.location and ssl.key.location")
    })
}

fn tokens(http: &Http, options: &mut ClientOptions) -> Result<Option<Box<dyn TokenSource>>> {
    let implied = IMPLIED_SOURCES.iter().find(|(key, _)| options.has(key)).map(|(_, source)| *source);
    let named = options.take(SOURCE).map(|source| source.to_uppercase());
    Ok(Some(match named.as_deref().or(implied) {
        None => return Ok(None),
        Some("STATIC_TOKEN") => Box::new(Token::new(&options.require(TOKEN)?)?),
        Some("FILE") => Box::new(TokenFile::new(options.require(TOKEN_FILE)?)),
        Some("OAUTHBEARER") => Box::new(options.oauth_client(&OAUTH, http.clone())?),
        Some("GCP") => google::Identity::new(&Properties::default())?.access_tokens()?,
        Some(_) => return Err(options.wrong(SOURCE, "Write STATIC_TOKEN, FILE, OAUTHBEARER or GCP")),
    }))
}
