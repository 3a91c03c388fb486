//! The token of Google's managed Kafka: shaped like a JWT, with an access token in the place of its signature.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use laketail_changelog::net::{Properties, Token, TokenSource, google};
use laketail_pipeline::Result;
use serde_json::json;

use crate::client_options::ClientOptions;

const PRINCIPAL: &str = "sasl.oauthbearer.google.principal";
/// Google's library does not tell an access token's expiry, but replaces it earlier than this before.
const LIFE: Duration = Duration::from_secs(180);

pub struct Google {
    access_tokens: Box<dyn TokenSource>,
    /// The account's e-mail address.
    principal: String,
}

impl Google {
    pub fn new(options: &mut ClientOptions) -> Result<Self> {
        let identity = google::Identity::new(&Properties::default())?;
        let principal = match identity.email() {
            Some(email) if !options.has(PRINCIPAL) => email.into(),
            _ => options.require(PRINCIPAL).map_err(|error| {
                error.with_advice("Give the account's e-mail address, which these credentials do not hold")
            })?,
        };
        Ok(Self { access_tokens: identity.access_tokens()?, principal })
    }

    pub fn token(&self) -> Result<Token> {
        let access_token = self.access_tokens.token()?;
        let now = SystemTime::now();
        let end = access_token.expires_at().unwrap_or(now + LIFE);
        let header = json!({"typ": "JWT", "alg": "GOOG_OAUTH2_TOKEN"});
        let claims = json!({"exp": seconds(end), "iat": seconds(now), "scope": "kafka", "sub": self.principal});
        let parts = [header.to_string(), claims.to_string(), access_token.value().to_owned()];
        let parts = parts.map(|part| URL_SAFE_NO_PAD.encode(part));
        Ok(Token::new(&parts.join("."))?)
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
