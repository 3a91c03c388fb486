//! How requests to a catalog say who sends them, by Iceberg's property names.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use url::Url;

use crate::net::aws::Signer;
use crate::net::{
    Http, OAuthClient, OAuthSettings, Properties, Token, TokenFile, TokenSource, basic_authorization, basic_header,
    google,
};
use crate::{Error, Result, Setting};

const AUTH_TYPE: &str = "rest.auth.type";
/// Java also takes the name of the class behind each type.
const CLASSES: [(&str, &str); 5] = [
    ("org.apache.iceberg.rest.auth.NoopAuthManager", "none"),
    ("org.apache.iceberg.rest.auth.BasicAuthManager", "basic"),
    ("org.apache.iceberg.rest.auth.OAuth2Manager", "oauth2"),
    ("org.apache.iceberg.aws.RESTSigV4AuthManager", "sigv4"),
    ("org.apache.iceberg.gcp.auth.GoogleAuthManager", "google"),
];

#[derive(Default)]
pub(super) struct Login {
    /// A whole header. It comes first, and gives way to `source` once it is refused.
    fixed: Mutex<Option<String>>,
    source: Option<Arc<dyn TokenSource>>,
}

/// What one request is sent with.
pub(super) struct Proof {
    pub header: String,
    token: Option<Token>,
}

impl Login {
    /// `headers` go to the token endpoint too: Polaris picks its realm by one.
    pub fn new(
        url: &Url,
        base: &str,
        properties: &Properties,
        headers: &BTreeMap<String, String>,
        http: &Http,
    ) -> Result<Self> {
        let mut kind = auth_type(properties, AUTH_TYPE);
        if kind == "sigv4" {
            kind = auth_type(properties, "rest.auth.sigv4.delegate-auth-type");
        }
        let given = properties.iter().find(|(key, _)| key.eq_ignore_ascii_case("header.authorization"));
        let given = given.map(|(_, value)| value.trim().into()).or(url.password().and(basic_authorization(url)));
        let fixed = bearer(properties)?.or(given);
        let own = Self { fixed: Mutex::new(fixed), source: token_source(base, properties, headers, http) };
        // A login that is given outright beats the type, which may be there for another client of the catalog.
        if own.is_given() {
            return Ok(own);
        }
        match &*kind {
            "basic" => Ok(Self { fixed: Mutex::new(Some(basic(properties)?)), source: None }),
            "google" => Ok(Self::of_token(Arc::new(google::Identity::new(properties)?))),
            "none" | "noop" | "oauth2" => Ok(own),
            // A header or a client certificate may be all that the catalog needs.
            _ => {
                tracing::warn!("{AUTH_TYPE} {kind:?} is ignored. laketail knows none, basic, oauth2, sigv4 and google");
                Ok(own)
            }
        }
    }

    pub fn of_token(source: Arc<dyn TokenSource>) -> Self {
        Self { fixed: Mutex::default(), source: Some(source) }
    }

    pub fn is_given(&self) -> bool {
        self.source.is_some() || self.fixed.lock().is_some()
    }

    pub fn proof(&self) -> Result<Option<Proof>> {
        if let Some(header) = self.fixed.lock().clone() {
            return Ok(Some(Proof { header, token: None }));
        }
        let Some(source) = &self.source else { return Ok(None) };
        let token = source.token()?;
        Ok(Some(Proof { header: format!("Bearer {}", token.value()), token: Some(token) }))
    }

    pub fn can_renew(&self) -> bool {
        self.source.is_some()
    }

    pub fn refused(&self, proof: &Proof) {
        let Some(source) = &self.source else { return };
        match &proof.token {
            Some(token) => source.refused(token),
            None => *self.fixed.lock() = None,
        }
    }
}

pub(super) fn signer(properties: &Properties, http: &Http) -> Result<Option<Signer>> {
    if properties.flag("rest.sigv4-enabled") != Some(true) && auth_type(properties, AUTH_TYPE) != "sigv4" {
        return Ok(None);
    }
    let region = properties.get("rest.signing-region").map(|region| ("rest.region", region)).into_iter().collect();
    let name = properties.get("rest.signing-name").unwrap_or("execute-api");
    Signer::new(&properties.with(&region), "rest", name, http).map(Some)
}

fn auth_type(properties: &Properties, key: &str) -> String {
    let given = properties.get(key).unwrap_or("oauth2").trim();
    CLASSES.iter().find(|(class, _)| *class == given).map_or(given, |(_, kind)| kind).to_lowercase()
}

fn basic(properties: &Properties) -> Result<String> {
    let get = |key: &str| {
        let missing = || Error::usage(format!("{AUTH_TYPE}=basic needs the property {key}")).about(Setting::Property);
        // Files of secrets often end in a line break.
        properties.get(key).map(|text| text.trim_end_matches(['\r', '\n'])).ok_or_else(missing)
    };
    Ok(basic_header(format!("{}:{}", get("rest.auth.basic.username")?, get("rest.auth.basic.password")?)))
}

fn bearer(properties: &Properties) -> Result<Option<String>> {
    let token = properties.get("token").map(Token::new).transpose();
    let token = token.map_err(|error| error.about(Setting::Property))?;
    Ok(token.map(|token| format!("Bearer {}", token.value())))
}

fn token_source(
    base: &str,
    properties: &Properties,
    headers: &BTreeMap<String, String>,
    http: &Http,
) -> Option<Arc<dyn TokenSource>> {
    if let Some(path) = properties.get("token-file") {
        return Some(Arc::new(TokenFile::new(path)));
    }
    // It is `ID:SECRET`, or a secret alone.
    let credential = properties.get("credential")?;
    let (id, secret) = credential.split_once(':').map_or((None, credential), |(id, secret)| (Some(id), secret));
    let url = properties.get("oauth2-server-uri").map_or_else(|| format!("{base}/v1/oauth/tokens"), String::from);
    let mut settings = OAuthSettings::new(&url, id, secret);
    settings.form.push(("scope".into(), properties.get("scope").unwrap_or("catalog").into()));
    for name in ["audience", "resource"] {
        settings.form.extend(properties.get(name).map(|value| (name.into(), value.into())));
    }
    settings.headers = headers.clone().into_iter().collect();
    Some(Arc::new(OAuthClient::new(settings, http.clone())))
}
