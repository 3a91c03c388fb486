//! A SQL catalog's URI, as SQLAlchemy or JDBC spells it.

use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::postgres::PgConnectOptions;
use url::Url;

use crate::{Error, Properties, Result, Setting};

pub(super) enum Database {
    /// The path of its file.
    Sqlite(String),
    Postgres(PgConnectOptions),
    MySql(MySqlConnectOptions),
}

type Parameters = Vec<(String, String)>;

/// No error repeats the URI, since it may hold a password.
pub(super) fn parse(uri: &str, properties: &Properties) -> Result<Database> {
    let jdbc = uri.strip_prefix("jdbc:");
    let (scheme, rest) = jdbc.unwrap_or(uri).split_once(':').unwrap_or((uri, ""));
    // Iceberg Java hands these to the driver, as it does the URI's own parameters.
    let extra = properties.iter().filter_map(|(key, value)| Some((key.strip_prefix("jdbc.")?.into(), value.into())));
    // SQLAlchemy may name a Python driver after a `+`.
    match (scheme.split('+').next().unwrap_or_default(), jdbc) {
        ("sqlite", None) => sqlite(rest.strip_prefix("///"), rest),
        ("sqlite", Some(_)) => sqlite(Some(rest.strip_prefix("file:").unwrap_or(rest)), rest),
        ("postgresql" | "postgres", None) => postgres(&format!("postgresql:{rest}")),
        ("postgresql", Some(_)) => postgres(for_libpq(split("postgresql", rest, extra.collect())?).as_str()),
        ("mysql" | "mariadb", _) => mysql(split("mysql", rest, extra.collect())?),
        _ => Err(wrong("a SQL catalog must be in SQLite, PostgreSQL, MySQL or MariaDB. Check the catalog's URI")),
    }
}

fn wrong(message: impl std::fmt::Display) -> Error {
    Error::usage(message).about(Setting::Catalog)
}

fn invalid(scheme: &str) -> Error {
    wrong(format!("the catalog's URI is not valid. Write {scheme}://USER:PASSWORD@HOST:PORT/DATABASE"))
}

fn sqlite(path: Option<&str>, given: &str) -> Result<Database> {
    match path.and_then(|path| path.split('?').next()) {
        Some(path) if std::path::Path::new(path).is_file() => Ok(Database::Sqlite(path.into())),
        path => Err(wrong(format!(
            "there is no SQLite catalog at {}. Write sqlite:///relative.db or sqlite:////absolute.db",
            path.unwrap_or(given)
        ))),
    }
}

/// The URL without its query, and all parameters. The later of two wins, so the query's come last.
fn split(scheme: &str, rest: &str, mut parameters: Parameters) -> Result<(Url, Parameters)> {
    let mut url = Url::parse(&format!("{scheme}:{rest}")).map_err(|_| invalid(scheme))?;
    if url.cannot_be_a_base() {
        return Err(invalid(scheme));
    }
    parameters.extend(url.query_pairs().into_owned());
    url.set_query(None);
    Ok((url, parameters))
}

fn postgres(url: &str) -> Result<Database> {
    url.parse().map(Database::Postgres).map_err(|_| invalid("postgresql"))
}

/// The JDBC driver shares most of its parameters' names with libpq.
fn for_libpq((mut url, parameters): (Url, Parameters)) -> Url {
    let has_mode = parameters.iter().any(|(key, _)| key == "sslmode");
    for (key, value) in &parameters {
        let (key, value) = match &**key {
            "ssl" if !has_mode && !value.eq_ignore_ascii_case("false") => ("sslmode", "verify-full"),
            "currentSchema" => ("options[search_path]", &**value),
            key => (key, &**value),
        };
        url.query_pairs_mut().append_pair(key, value);
    }
    url
}

/// Takes the parameters of PyMySQL, mysqlclient and the two JDBC drivers.
fn mysql((url, parameters): (Url, Parameters)) -> Result<Database> {
    let mut options: MySqlConnectOptions = url.as_str().parse().map_err(|_| invalid("mysql"))?;
    let mut implied = Vec::new();
    let mut named = None;
    for (key, value) in &parameters {
        let is_on = matches!(&*value.to_ascii_lowercase(), "true" | "1" | "yes");
        match &*key.to_ascii_lowercase().replace(['-', '_'], "") {
            "user" => options = options.username(value),
            "password" => options = options.password(value),
            "socket" | "unixsocket" | "localsocket" => options = options.socket(value),
            "sslcert" => options = options.ssl_client_cert(value),
            "sslkey" => options = options.ssl_client_key(value),
            "sslca" | "serversslcert" => {
                options = options.ssl_ca(value);
                implied.push(MySqlSslMode::VerifyCa);
            }
            "sslmode" => named = Some(ssl_mode(value)?),
            "usessl" if !is_on => implied.push(MySqlSslMode::Disabled),
            "ssldisabled" if is_on => implied.push(MySqlSslMode::Disabled),
            "usessl" | "requiressl" if is_on => implied.push(MySqlSslMode::Required),
            "verifyservercertificate" | "sslverifycert" if is_on => implied.push(MySqlSslMode::VerifyCa),
            "sslverifyidentity" | "sslcheckhostname" if is_on => implied.push(MySqlSslMode::VerifyIdentity),
            "trustcertificatekeystoreurl" | "truststore" | "sslcapath" => {
                return Err(wrong(format!(
                    "the catalog's parameter {key} is not supported. Give a PEM file as ssl-ca"
                )));
            }
            _ => {}
        }
    }
    // The modes are declared from the weakest to the strictest.
    let implied = implied.into_iter().max_by_key(|mode| *mode as u8);
    Ok(Database::MySql(options.ssl_mode(named.or(implied).unwrap_or(MySqlSslMode::Preferred))))
}

/// MariaDB's driver has names of its own.
fn ssl_mode(name: &str) -> Result<MySqlSslMode> {
    Ok(match &*name.to_ascii_lowercase().replace('-', "_") {
        "disabled" | "disable" => MySqlSslMode::Disabled,
        "preferred" => MySqlSslMode::Preferred,
        "required" | "trust" => MySqlSslMode::Required,
        "verify_ca" => MySqlSslMode::VerifyCa,
        "verify_identity" | "verify_full" => MySqlSslMode::VerifyIdentity,
        _ => {
            return Err(wrong(
                "the catalog's ssl-mode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY",
            ));
        }
    })
}

#[cfg(test)]
mod tests {
    use sqlx::postgres::PgSslMode;

    use super::*;

    #[test]
    fn jdbc_parameters_reach_postgresql() {
        let properties = [("jdbc.user", "reader")].into_iter().collect();
        let Ok(Database::Postgres(options)) =
            parse("jdbc:postgresql://db:1/lake?ssl=true&currentSchema=a", &properties)
        else {
            panic!("not PostgreSQL")
        };
        assert_eq!(
            (options.get_host(), options.get_username(), options.get_database()),
            ("db", "reader", Some("lake"))
        );
        assert_eq!(options.get_options(), Some("-c search_path=a"));
        assert!(matches!(options.get_ssl_mode(), PgSslMode::VerifyFull));
    }

    #[test]
    fn mysql_never_gets_less_tls_than_is_asked_for() {
        for (query, expected) in [
            ("", MySqlSslMode::Preferred),
            ("useSSL=false", MySqlSslMode::Disabled),
            ("useSSL=true", MySqlSslMode::Required),
            ("verifyServerCertificate=true&useSSL=true", MySqlSslMode::VerifyCa),
            ("ssl_verify_identity=true&ssl_ca=ca.pem", MySqlSslMode::VerifyIdentity),
            ("sslMode=verify-full&useSSL=false", MySqlSslMode::VerifyIdentity),
        ] {
            let Ok(Database::MySql(options)) = parse(&format!("jdbc:mysql://db/lake?{query}"), &Properties::default())
            else {
                panic!("not MySQL")
            };
            assert_eq!(options.get_ssl_mode() as u8, expected as u8, "{query}");
        }
    }
}
