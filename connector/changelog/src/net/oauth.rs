//! OAuth2's client credentials flow, and its grants for a signed JWT and for a refresh token.

use std::sync::Arc;
use std::time::SystemTime;

use http::Method;
use object_store::client::HttpRequest;
use parking_lot::Mutex;
use serde_json::Value;

use super::http::{Http, Reply, basic_header, escape, request};
use super::properties::Properties;
use super::token::{Token, TokenSource, seconds};
use crate::{Error, ErrorKind, Result};

/// The part of a token's life after which it is renewed.
const RENEW_AFTER: f64 = 0.8;
/// The error codes of RFC 6749 that say nothing of the login.
const PASSING_CODES: [&str; 2] = ["server_error", "temporarily_unavailable"];
const JWT_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

/// Signs a JWT of RFC 7523, anew for each request.
pub(super) type Assertion = Arc<dyn Fn() -> Result<String> + Send + Sync>;

/// Has no `Debug`, since it holds the secret.
#[derive(Clone)]
#[non_exhaustive]
pub struct OAuthSettings {
    /// The token endpoint.
    pub url: String,
    pub client_id: Option<String>,
    pub client_secret: String,
    /// Sends the id and the secret by Basic authentication, instead of in the form.
    pub secret_in_header: bool,
    /// Further fields, such as `scope`.
    pub form: Vec<(String, String)>,
    pub headers: Vec<(String, String)>,
    /// Takes the place of the id and the secret.
    pub(super) assertion: Option<Assertion>,
    /// A user's login, which is sent with the id and the secret.
    pub(super) refresh_token: Option<String>,
}

impl OAuthSettings {
    pub fn new(url: &str, client_id: Option<&str>, client_secret: &str) -> Self {
        Self {
            url: url.trim().into(),
            client_id: client_id.map(|id| id.trim().into()),
            // Files of secrets often end in a line break.
            client_secret: client_secret.trim().into(),
            secret_in_header: false,
            form: Vec::new(),
            headers: Vec::new(),
            assertion: None,
            refresh_token: None,
        }
    }

    fn basic_authorization(&self) -> String {
        basic_header(format!("{}:{}", self.client_id.as_deref().unwrap_or_default(), self.client_secret))
    }

    fn request(&self) -> Result<HttpRequest> {
        let basic = self.basic_authorization();
        let mut headers = vec![("content-type", "application/x-www-form-urlencoded"), ("accept", "application/json")];
        let mut form = match &self.refresh_token {
            Some(token) => vec![("grant_type", "refresh_token"), ("refresh_token", token.as_str())],
            None => vec![("grant_type", "client_credentials")],
        };
        let assertion = self.assertion.as_ref().map(|sign| sign()).transpose()?;
        if let Some(assertion) = &assertion {
            form = vec![("grant_type", JWT_GRANT), ("assertion", assertion.as_str())];
        } else if self.secret_in_header {
            headers.push(("authorization", &basic));
        } else {
            form.extend(self.client_id.as_deref().map(|id| ("client_id", id)));
            form.push(("client_secret", &self.client_secret));
        }
        form.extend(self.form.iter().map(|(name, value)| (&**name, &**value)));
        for (name, value) in &self.headers {
            if !headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)) {
                headers.push((name, value));
            }
        }
        let fields: Vec<_> = form.iter().map(|(name, value)| format!("{}={}", escape(name), escape(value))).collect();
        request(Method::POST, &self.url, &headers, fields.join("&").as_bytes())
    }

    /// Every spelling in which the server may repeat a secret.
    fn secrets(&self) -> Properties {
        let own = [
            ("secret".into(), self.client_secret.clone()),
            ("secret in the form".into(), escape(&self.client_secret)),
            ("secret in the header".into(), self.basic_authorization()),
            ("refresh token".into(), self.refresh_token.clone().unwrap_or_default()),
            ("refresh token in the form".into(), escape(self.refresh_token.as_deref().unwrap_or_default())),
        ];
        let headers = self.headers.iter().map(|(name, value)| (format!("header.{name}"), value.clone()));
        headers.chain(own).collect()
    }

    /// Names the endpoint without any password or query.
    fn server(&self) -> String {
        match url::Url::parse(&self.url) {
            Ok(url) => format!("the OAuth2 server {}{}", url.origin().ascii_serialization(), url.path()),
            Err(_) => "the OAuth2 server".into(),
        }
    }

    fn failure(&self, reply: &Reply) -> Error {
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let may_pass = body["error"].as_str().is_some_and(|code| PASSING_CODES.contains(&code));
        let said = format!("{} gave no token: it answered {}", self.server(), reply.describe(&self.secrets()));
        if matches!(reply.status.as_u16(), 400 | 401 | 403) && !may_pass {
            Error::refused(format!("{said}. Check the client's credentials and the scope"))
        } else {
            Error::unavailable(format!("{said}. Check its address, and that it is up"))
        }
    }
}

/// Logs in when it must, and keeps the token for all threads.
pub struct OAuthClient {
    settings: OAuthSettings,
    http: Http,
    held: Mutex<Option<Held>>,
    /// Whoever has it logs in for all.
    turn: Mutex<()>,
}

#[derive(Clone)]
struct Held {
    token: Token,
    renew_at: Option<SystemTime>,
}

fn has_passed(time: Option<SystemTime>) -> bool {
    time.is_some_and(|time| time <= SystemTime::now())
}

impl OAuthClient {
    /// Nobody is contacted yet.
    pub fn new(settings: OAuthSettings, http: Http) -> Self {
        Self { settings, http, held: Mutex::default(), turn: Mutex::default() }
    }

    /// Asks for a new token, whatever is held. A login that the server turns down is [`ErrorKind::Refused`].
    pub fn log_in(&self) -> Result<Token> {
        let asked = SystemTime::now();
        let reply = self.http.send_while(&self.settings.server(), || self.settings.request(), Reply::may_pass)?;
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let given = body["access_token"].as_str().filter(|_| reply.status.is_success());
        let mut token = given.and_then(|text| Token::new(text).ok()).ok_or_else(|| self.settings.failure(&reply))?;
        // This goes by our own clock, so it beats the time in a JWT.
        if let Some(end) = seconds(&body["expires_in"]).and_then(|life| asked.checked_add(life)) {
            token = token.expiring_at(end);
        }
        let life = token.expires_at().and_then(|end| end.duration_since(asked).ok());
        let renew_at = life.map(|life| asked + life.mul_f64(RENEW_AFTER));
        *self.held.lock() = Some(Held { token: token.clone(), renew_at });
        Ok(token)
    }

    fn fresh(&self) -> Option<Token> {
        self.held.lock().clone().filter(|held| !has_passed(held.renew_at)).map(|held| held.token)
    }

    fn unexpired(&self) -> Option<Token> {
        self.held.lock().clone().map(|held| held.token).filter(|token| !has_passed(token.expires_at()))
    }
}

impl TokenSource for OAuthClient {
    /// A token is renewed before its end, so it still serves while the next is fetched, or while the server is down.
    fn token(&self) -> Result<Token> {
        if let Some(token) = self.fresh() {
            return Ok(token);
        }
        let _turn = match (self.turn.try_lock(), self.unexpired()) {
            (Some(turn), _) => turn,
            (None, Some(token)) => return Ok(token),
            (None, None) => self.turn.lock(),
        };
        if let Some(token) = self.fresh() {
            return Ok(token);
        }
        match self.log_in() {
            Err(error) if error.kind() == ErrorKind::Unavailable => self.unexpired().ok_or(error),
            outcome => outcome,
        }
    }

    fn refused(&self, token: &Token) {
        // Another thread may have replaced it already.
        self.held.lock().take_if(|held| held.token == *token);
    }
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, StatusCode};
    use serde_json::json;

    use super::*;

    fn failure(status: u16, body: Value) -> Error {
        let status = StatusCode::from_u16(status).unwrap();
        let reply = Reply { status, headers: HeaderMap::new(), body: body.to_string().into() };
        OAuthSettings::new("https://user:hidden@login.example/token?key=hidden", Some("id"), "hidden/1").failure(&reply)
    }

    #[test]
    fn a_refusal_has_the_servers_code_and_no_secret() {
        let error = failure(400, json!({"error": "invalid_scope", "error_description": "hidden/1\nhidden%2F1"}));
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert_eq!(
            error.to_string(),
            "the OAuth2 server https://login.example/token gave no token: it answered 400 Bad Request \
             (invalid_scope: *** ***). Check the client's credentials and the scope"
        );
    }

    #[test]
    fn an_outage_is_no_refusal() {
        assert_eq!(failure(503, Value::Null).kind(), ErrorKind::Unavailable);
        assert_eq!(failure(400, json!({"error": "temporarily_unavailable"})).kind(), ErrorKind::Unavailable);
    }
}
