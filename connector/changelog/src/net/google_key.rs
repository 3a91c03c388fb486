//! Exchanges a Google service account's key, or a user's login, for OAuth2 access tokens, where Google's Rust library
//! cannot.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rustls::SignatureScheme;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::Signer;
use serde_json::{Value, json};

use super::oauth::OAuthSettings;
use crate::{Error, Result};

const DEFAULT_ENDPOINT: &str = "https://oauth2.googleapis.com/token";
/// The most that Google allows.
const ASSERTION_SECONDS: u64 = 3600;

/// `file` is the key's JSON. `None` if it holds no RSA key.
pub(super) fn exchange(file: &Value, scope: &str) -> Option<OAuthSettings> {
    let key = PrivateKeyDer::from_pem_slice(file["private_key"].as_str()?.as_bytes()).ok()?;
    let signer = any_supported_type(&key).ok()?.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256])?;
    let endpoint = file["token_uri"].as_str().unwrap_or(DEFAULT_ENDPOINT);
    let header = json!({"alg": "RS256", "typ": "JWT", "kid": file["private_key_id"]});
    let claims = json!({"iss": file["client_email"], "aud": endpoint, "scope": scope});
    let mut settings = OAuthSettings::new(endpoint, None, "");
    settings.assertion = Some(Arc::new(move || signed_now(&*signer, &header, claims.clone())));
    Some(settings)
}

/// `file` is what `gcloud` wrote at a user's login. `None` if a part of it is missing.
pub(super) fn refresh(file: &Value) -> Option<OAuthSettings> {
    let endpoint = file["token_uri"].as_str().unwrap_or(DEFAULT_ENDPOINT);
    let mut settings = OAuthSettings::new(endpoint, file["client_id"].as_str(), file["client_secret"].as_str()?);
    settings.refresh_token = Some(file["refresh_token"].as_str()?.into());
    Some(settings)
}

fn signed_now(signer: &dyn Signer, header: &Value, mut claims: Value) -> Result<String> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    claims["iat"] = now.into();
    claims["exp"] = (now + ASSERTION_SECONDS).into();
    let text = [header, &claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let unsigned = |error| Error::usage(format!("cannot sign with the Google service account's key: {error}"));
    let signature = signer.sign(text.as_bytes()).map_err(unsigned)?;
    Ok(format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature)))
}
