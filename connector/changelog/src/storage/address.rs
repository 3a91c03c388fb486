//! Locations in object stores.

use object_store::path::Path;

use super::double_slash;
use crate::{Error, Result};

/// Any other unknown scheme is taken for a store that speaks S3, as Iceberg Java takes it.
const UNLIKE_S3: [&str; 14] = [
    "adl", "alluxio", "dbfs", "ftp", "hdfs", "hf", "http", "https", "o3fs", "ofs", "sftp", "swebhdfs", "viewfs",
    "webhdfs",
];

/// A bucket or container, under whichever scheme it was named.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Bucket {
    S3(String),
    /// In a store that speaks S3 under a scheme of its own, such as `oss` or `cos`.
    LikeS3 {
        scheme: String,
        name: String,
    },
    Gcs(String),
    /// The host begins with the account.
    Azure {
        container: String,
        host: Option<String>,
    },
}

pub(super) struct Address {
    pub bucket: Bucket,
    pub path: Path,
}

/// `None` for a local path.
pub(crate) fn scheme(location: &str) -> Option<&str> {
    location.split_once("://").map(|(scheme, _)| scheme).filter(|scheme| *scheme != "file" && !scheme.contains('/'))
}

/// One spelling for the schemes that mean the same store.
pub(super) fn with_usual_scheme(location: &str) -> String {
    match location.split_once("://") {
        Some(("s3a" | "s3n", rest)) => format!("s3://{rest}"),
        Some(("gcs", rest)) => format!("gs://{rest}"),
        _ => location.into(),
    }
}

impl Address {
    /// Names become part of a host, and a table's metadata may hold any. So they are checked, or credentials
    /// could be sent anywhere.
    pub fn parse(location: &str) -> Result<Self> {
        let invalid = || Error::usage(format!("{location} is not a valid location in an object store"));
        let (scheme, rest) = location.split_once("://").ok_or_else(invalid)?;
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let name = |text: &str, punctuation: &str| {
            let is_valid =
                !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c));
            is_valid.then(|| text.to_owned()).ok_or_else(invalid)
        };
        let bucket = match scheme {
            "s3" | "s3a" | "s3n" => Bucket::S3(name(authority, "-._")?),
            "gs" | "gcs" => Bucket::Gcs(name(authority, "-._")?),
            "abfs" | "abfss" | "wasb" | "wasbs" | "az" => {
                let (container, host) =
                    authority.split_once('@').map_or((authority, None), |(c, host)| (c, Some(host)));
                // Hadoop allows a port, which says nothing that the scheme does not.
                let host = host.map(|host| host.strip_suffix(":443").unwrap_or(host));
                let host = host.map(|host| name(host, "-.:")).transpose()?;
                if let Some(host) = &host {
                    name(host.split('.').next().unwrap_or_default(), "-")?;
                }
                Bucket::Azure { container: name(container, "-$_")?, host }
            }
            _ if UNLIKE_S3.contains(&scheme) => {
                return Err(Error::usage(format!(
                    "{location} is on {scheme} storage, which is not supported. Local files, S3, GCS and Azure are"
                )));
            }
            _ => Bucket::LikeS3 { scheme: name(scheme, "+-.")?, name: name(authority, "-._")? },
        };
        Ok(Self { bucket, path: double_slash::path_of(key).ok_or_else(invalid)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_gives_a_bucket_with_a_plain_name() {
        let parsed = |location| Address::parse(location).map(|address| (address.bucket, address.path.to_string())).ok();
        assert_eq!(parsed("s3a://lake/a%20b/c=1"), Some((Bucket::S3("lake".into()), "a%20b/c=1".into())));
        let azure = Bucket::Azure { container: "data".into(), host: Some("west-shop.dfs.example".into()) };
        assert_eq!(parsed("abfss://data@west-shop.dfs.example/t"), Some((azure, "t".into())));
        let like_s3 = Bucket::LikeS3 { scheme: "oss".into(), name: "lake".into() };
        assert_eq!(parsed("oss://lake/t"), Some((like_s3, "t".into())));
        for location in [
            "abfs://data@a.example#.dfs.fabric.microsoft.com/t",
            "s3://elsewhere.example#/t",
            "s3://a@b/t",
            "abfs://data@a:1/t",
            "s3://lake/../t",
            "hdfs://a/t",
        ] {
            assert_eq!(parsed(location), None, "{location}");
        }
    }
}
