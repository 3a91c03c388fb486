//! What a REST catalog's `/v1/config` says of how to use it.

use std::sync::Arc;

use http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;

use super::restrictions;
use crate::catalog_client::Client;
use crate::net::{Properties, Token, TokenSource, escape};
use crate::{Error, Result, Setting};

pub(super) struct Routes {
    /// With the headers and the token that the server asks for.
    pub client: Client,
    /// Up to and including the prefix.
    pub root: String,
    separator: String,
    /// The server's defaults and overrides.
    pub properties: Properties,
    /// For the tables that name none of their own.
    pub planning_mode: Option<String>,
    /// Where Nessie's own API is, if the server is Nessie.
    pub nessie: Option<String>,
}

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    defaults: Properties,
    #[serde(default)]
    overrides: Properties,
}

impl Config {
    fn fetch(client: &Client) -> Result<Self> {
        let warehouse = client.properties.get("warehouse");
        let query = warehouse.map(|name| format!("?warehouse={}", escape(name))).unwrap_or_default();
        let answer = client.get(&format!("{}/v1/config{query}", client.base))?;
        if matches!(answer.status, StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST) {
            return Err(Error::usage(format!("{answer} to /v1/config. Check its URI, and the warehouse property"))
                .about(Setting::Catalog));
        }
        answer.parse()
    }

    /// An override beats the user's login. A default serves only where the user has none.
    fn token(&self, own: &Client) -> Result<Option<Token>> {
        let default = self.defaults.get("token").filter(|_| !own.has_login());
        self.overrides.get("token").or(default).map(Token::new).transpose()
    }
}

/// The token in the config. Once it is refused, the config is fetched again with the user's own login.
struct ConfigToken {
    client: Client,
    held: Mutex<Option<Token>>,
}

impl TokenSource for ConfigToken {
    fn token(&self) -> Result<Token> {
        let mut held = self.held.lock();
        if held.is_none() {
            *held = Config::fetch(&self.client)?.token(&self.client)?;
        }
        held.clone()
            .ok_or_else(|| Error::refused("the catalog's /v1/config no longer has a token. Start laketail again"))
    }

    fn refused(&self, token: &Token) {
        self.held.lock().take_if(|held| held == token);
    }
}

impl Routes {
    pub fn fetch(own: &Client) -> Result<Self> {
        let config = Config::fetch(own)?;
        let Config { defaults, overrides } = &config;
        let (base, given) = (&*own.base, &*own.properties);
        let all = defaults.with(given).with(overrides);

        let mut client = own.clone().with_headers(defaults).with_headers(given).with_headers(overrides);
        if let Some(token) = config.token(own)? {
            client = client.with_token(Arc::new(ConfigToken { client: own.clone(), held: Mutex::new(Some(token)) }));
        }

        let path_start = url::Url::parse(base).map_or(0, |url| url.origin().ascii_serialization().len());
        let root = format!("{}/", &base[path_start..]).find("/iceberg/").map(|at| &base[..path_start + at]);
        let nessie = root.filter(|_| all.flag("nessie.is-nessie-catalog") == Some(true));

        // The server may move the catalog, but credentials stay with the host that they were given for.
        let moved = overrides.get("uri").filter(|uri| own.has_origin_of(uri));
        let moved = moved.map(|uri| uri.trim_end_matches('/').to_owned());
        let base = moved.or(nessie.map(|root| format!("{root}/iceberg"))).unwrap_or(base.into());
        let prefix =
            all.get("prefix").map(|prefix| format!("/{}", escape_rest(prefix.trim_matches('/')))).unwrap_or_default();
        Ok(Self {
            client,
            root: format!("{base}/v1{prefix}"),
            separator: escape_rest(all.get("namespace-separator").unwrap_or("%1F")),
            properties: defaults.with(overrides),
            planning_mode: all.get(restrictions::PLANNING_MODE).map(String::from),
            nessie: nessie.map(|root| format!("{root}/api/v2")),
        })
    }

    /// As it is written in a path or a query.
    pub fn namespace(&self, namespace: &str) -> String {
        namespace.split('.').map(escape).collect::<Vec<_>>().join(&self.separator)
    }

    pub fn tables(&self, namespace: &str) -> String {
        format!("{}/namespaces/{}/tables", self.root, self.namespace(namespace))
    }

    pub fn table(&self, namespace: &str, table: &str) -> String {
        format!("{}/{}", self.tables(namespace), escape(table))
    }
}

/// Some servers escape their prefix and separator, and some do not.
fn escape_rest(text: &str) -> String {
    text.split_inclusive(['%', '/', ':'])
        .map(|part| part.split_at(part.trim_end_matches(['%', '/', ':']).len()))
        .map(|(plain, kept)| escape(plain) + kept)
        .collect()
}
