//! Options under another client's names, such as librdkafka's, which laketail carries out itself.

use std::collections::BTreeMap;

use laketail_changelog::net::{Http, OAuthClient, OAuthSettings, Url};
use laketail_pipeline::{Error, Result};

/// Each is taken out as it is used, so what remains is unknown or out of place. It has no `Debug`, since options
/// hold secrets.
pub struct ClientOptions {
    /// The flag that gave them.
    flag: &'static str,
    given: BTreeMap<String, String>,
}

/// What a client calls the settings of OAuth's client credentials flow.
pub struct OAuthNames {
    pub url: &'static str,
    pub client_id: &'static str,
    pub client_secret: &'static str,
    pub scope: &'static str,
}

impl ClientOptions {
    /// Of two with one key, the later counts.
    pub fn new(flag: &'static str, options: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut given = BTreeMap::new();
        for (key, value) in options {
            // Files of secrets often end in a line break, or begin with a byte-order mark.
            given.insert(key, value.trim_start_matches('\u{feff}').trim().to_owned());
        }
        given.retain(|_, value| !value.is_empty());
        Self { flag, given }
    }

    pub fn has(&self, key: &str) -> bool {
        self.given.contains_key(key)
    }

    pub fn take(&mut self, key: &str) -> Option<String> {
        self.given.remove(key)
    }

    pub fn require(&mut self, key: &str) -> Result<String> {
        self.take(key).ok_or_else(|| Error::usage(format!("this login needs {} {key}=VALUE", self.flag)))
    }

    /// The value is left out of the message, since it may be a secret.
    pub fn wrong(&self, key: &str, remedy: &str) -> Error {
        Error::usage(format!("{} {key} has a value that laketail cannot use. {remedy}", self.flag))
    }

    /// The secret goes by Basic authentication, as librdkafka and Confluent's clients send it.
    pub fn oauth_client(&mut self, names: &OAuthNames, http: Http) -> Result<OAuthClient> {
        let url = self.require(names.url)?;
        if !Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(self.wrong(names.url, "Write a URL that begins with https://"));
        }
        let client_id = self.require(names.client_id)?;
        let mut settings = OAuthSettings::new(&url, Some(&client_id), &self.require(names.client_secret)?);
        settings.secret_in_header = true;
        settings.form.extend(self.take(names.scope).map(|scope| ("scope".into(), scope)));
        Ok(OAuthClient::new(settings, http))
    }

    /// Refuses an option that nothing took. `login` says which was chosen.
    pub fn finish(self, login: &str) -> Result<()> {
        match self.given.keys().next() {
            Some(key) => Err(Error::usage(format!("{} {key} is not an option that laketail takes {login}", self.flag))
                .with_advice("Check its spelling, or remove it")),
            None => Ok(()),
        }
    }
}
