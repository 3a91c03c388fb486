//! A catalog's reply, and the errors that it makes.

use std::fmt::{self, Display};

use http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::net::{Properties, Reply};
use crate::{Error, Result, Setting};

/// It displays as a clause that has the server's own message, and no secret.
pub(crate) struct Answer {
    pub status: StatusCode,
    /// It turns the login down, and waiting is of no more use.
    pub(super) is_final: bool,
    server: String,
    reply: Reply,
    secrets: Properties,
}

impl Answer {
    pub(super) fn new(server: String, reply: Reply, secrets: Properties) -> Self {
        Self { status: reply.status, is_final: false, server, reply, secrets }
    }

    /// Iceberg's spec has 419 for a token that has expired.
    pub(super) fn denies_login(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 419)
    }

    /// Whether the server took the login, and will not do what was asked.
    pub fn declines(&self) -> bool {
        let is_lasting = self.status.is_client_error() && !self.reply.may_pass();
        (is_lasting && !self.denies_login()) || self.status == StatusCode::NOT_IMPLEMENTED
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.reply.headers.get(name)?.to_str().ok()
    }

    /// Whether it is the error that Iceberg's catalogs call `name`.
    pub fn is_error_type(&self, name: &str) -> bool {
        serde_json::from_slice::<Value>(&self.reply.body).is_ok_and(|body| body["error"]["type"] == name)
    }

    /// Whether the server's message has `word`, which is in lower case.
    pub fn mentions(&self, word: &str) -> bool {
        self.reply.describe(&self.secrets).to_lowercase().contains(word)
    }

    /// Any status but 200 is an error.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        match self.status {
            StatusCode::OK => serde_json::from_slice(&self.reply.body).map_err(|_| self.misshapen()),
            _ => Err(self.error()),
        }
    }

    /// The parser's own error is left out, since it quotes the reply, which holds credentials.
    pub fn misshapen(&self) -> Error {
        Error::unavailable(format!("{} gave a reply that is not of its API. Check its URI", self.server))
            .about(Setting::Catalog)
    }

    pub fn error(&self) -> Error {
        let advice = if self.reply.may_pass() {
            "Check its address, and that it is up"
        } else {
            "Check the catalog's credentials, and what they permit"
        };
        let message = format!("{self}. {advice}");
        if self.is_final { Error::refused(message) } else { Error::unavailable(message) }
    }
}

impl Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} answered {}", self.server, self.reply.describe(&self.secrets))
    }
}
