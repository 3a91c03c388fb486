//! Authenticated requests to a catalog that speaks JSON over HTTP: Iceberg's REST catalog, or Unity Catalog.

mod answer;
mod login;
mod standing;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

pub(crate) use self::answer::Answer;
use self::login::Login;
use self::standing::Standing;
use crate::net::aws::Signer;
use crate::net::{Http, Properties, Reply, TokenSource, escape, is_loopback, request};
use crate::{Error, ErrorKind, Result, Setting};

/// Those of a request's headers that a server must not be quoted as repeating.
const SECRET_HEADERS: [&str; 3] = ["authorization", "original-authorization", "x-amz-security-token"];

/// Clones share their connections and their login.
#[derive(Clone)]
pub(crate) struct Client {
    /// Without any password, query or final slash.
    pub base: Arc<str>,
    /// The user's.
    pub properties: Arc<Properties>,
    http: Http,
    signer: Option<Arc<Signer>>,
    login: Arc<Login>,
    /// By their names in lower case.
    headers: BTreeMap<String, String>,
    standing: Arc<Standing>,
}

/// What an API calls the parts of a listing.
pub(crate) struct Paging {
    pub token_parameter: &'static str,
    pub token_field: &'static str,
}

impl Client {
    /// Nobody is contacted yet.
    pub fn new(uri: &str, properties: &Properties) -> Result<Self> {
        let url = Url::parse(uri).map_err(|error| {
            Error::usage(format!("the catalog's URI is not a valid URL: {error}"))
                .about(Setting::Catalog)
                .caused_by(error)
        })?;
        let base = format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        let http = Http::for_catalog(properties)?;
        let headers = headers_in(properties);
        Ok(Self {
            login: Arc::new(Login::new(&url, &base, properties, &headers, &http)?),
            signer: login::signer(properties, &http)?.map(Arc::new),
            base: base.into(),
            properties: Arc::new(properties.clone()),
            http,
            headers,
            standing: Arc::default(),
        })
    }

    /// With the `header.*` among `properties` on top of its own.
    pub fn with_headers(mut self, properties: &Properties) -> Self {
        self.headers.extend(headers_in(properties));
        self
    }

    /// With a token that the catalog handed out in place of the user's login.
    pub fn with_token(self, source: Arc<dyn TokenSource>) -> Self {
        Self { login: Arc::new(Login::of_token(source)), ..self }
    }

    /// For another host, which gets none of the user's credentials or headers.
    pub fn anonymous_at(self, url: &str) -> Self {
        Self {
            base: Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default().into(),
            login: Arc::default(),
            signer: None,
            headers: BTreeMap::new(),
            ..self
        }
    }

    pub fn is_near(&self) -> bool {
        Url::parse(&self.base).is_ok_and(|url| url.host_str().is_some_and(is_loopback))
    }

    /// Whether `url` is on the host that the credentials were given for.
    pub fn has_origin_of(&self, url: &str) -> bool {
        let origin = |text: &str| Url::parse(text).ok().map(|url| url.origin());
        origin(url) == origin(&self.base)
    }

    pub fn has_login(&self) -> bool {
        self.login.is_given()
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.headers.contains_key(name)
    }

    pub fn get(&self, url: &str) -> Result<Answer> {
        self.call(Method::GET, url, &[], b"")
    }

    pub fn post(&self, url: &str, body: &Value) -> Result<Answer> {
        self.call(Method::POST, url, &[("content-type", "application/json")], body.to_string().as_bytes())
    }

    /// Gives any answer, after the tries that are worth it. The names of `headers` are in lower case.
    pub fn call(&self, method: Method, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Result<Answer> {
        let send = || self.send(&method, url, headers, body);
        let mut outcome = send();
        // A token may end before its time, or never have said when it would.
        if outcome.as_ref().is_ok_and(Answer::denies_login) && self.login.can_renew() {
            outcome = send();
        }
        // SigV4 and Google turn a login down with 403, which later only means a missing permission.
        let is_forbidden = |answer: &Answer| answer.status == StatusCode::FORBIDDEN && !self.standing.was_accepted();
        match outcome {
            Ok(mut answer) if answer.denies_login() || is_forbidden(&answer) => {
                answer.is_final = self.standing.is_refusal_final(url, Instant::now());
                Ok(answer)
            }
            Err(error) if error.kind() == ErrorKind::Refused => {
                let is_final = self.standing.is_refusal_final(url, Instant::now());
                Err(if is_final { error } else { error.with_kind(ErrorKind::Unavailable) })
            }
            Ok(answer) if answer.status.is_success() || answer.status == StatusCode::NOT_MODIFIED => {
                self.standing.note_acceptance(url);
                Ok(answer)
            }
            other => {
                self.standing.forget_refusals(url);
                other
            }
        }
    }

    fn send(&self, method: &Method, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Result<Answer> {
        let sent = RefCell::new((None, HeaderMap::new()));
        let build = || {
            let proof = self.login.proof()?;
            let mut all: BTreeMap<&str, &str> = headers.iter().copied().collect();
            all.extend(self.headers.iter().map(|(name, value)| (&**name, &**value)));
            if let Some(proof) = &proof {
                // SigV4 takes the usual header for itself.
                all.insert(
                    if self.signer.is_some() { "original-authorization" } else { "authorization" },
                    &proof.header,
                );
            }
            let mut request = request(method.clone(), url, &Vec::from_iter(all), body)?;
            if let Some(signer) = &self.signer {
                request = signer.sign(request)?;
            }
            sent.replace((proof, request.headers().clone()));
            Ok(request)
        };
        let server = format!("the catalog {}", self.base);
        let reply = self.http.send_while(&server, build, Reply::may_pass)?;
        let (proof, headers) = sent.into_inner();
        let answer = Answer::new(server, reply, self.secrets(&headers));
        if let Some(proof) = proof.filter(|_| answer.denies_login()) {
            self.login.refused(&proof);
        }
        Ok(answer)
    }

    fn secrets(&self, sent: &HeaderMap) -> Properties {
        let secret = |name: &&str| Some((format!("secret {name}"), sent.get(*name)?.to_str().ok()?.to_owned()));
        let own = self.headers.iter().map(|(name, value)| (format!("header.{name}"), value.clone()));
        self.properties.with(&SECRET_HEADERS.iter().filter_map(secret).chain(own).collect())
    }

    /// The items in `field`, from all pages. Empty if what is listed is not there. `what` names it in errors.
    pub fn list<T: DeserializeOwned>(&self, url: &str, paging: &Paging, field: &str, what: &str) -> Result<Vec<T>> {
        let joiner = if url.contains('?') { '&' } else { '?' };
        let mut items = Vec::new();
        let mut token = String::new();
        loop {
            let answer = self.get(&format!("{url}{joiner}{}={}", paging.token_parameter, escape(&token)))?;
            if answer.status == StatusCode::NOT_FOUND {
                if token.is_empty() {
                    return Ok(Vec::new());
                }
                return Err(Error::unavailable(format!("{answer} in the middle of listing {what}. Try again")));
            }
            let mut page: BTreeMap<String, Value> = answer.parse()?;
            let listed: Option<Vec<T>> =
                serde_json::from_value(page.remove(field).unwrap_or_default()).map_err(|_| answer.misshapen())?;
            items.extend(listed.into_iter().flatten());
            match page.remove(paging.token_field) {
                Some(Value::String(next)) if !next.is_empty() && next != token => token = next,
                _ => return Ok(items),
            }
        }
    }
}

/// All but the login's own header.
fn headers_in(properties: &Properties) -> BTreeMap<String, String> {
    let named = properties.iter().filter_map(|(key, value)| Some((key.strip_prefix("header.")?.to_lowercase(), value)));
    named.filter(|(name, _)| name != "authorization").map(|(name, value)| (name, value.trim().into())).collect()
}
