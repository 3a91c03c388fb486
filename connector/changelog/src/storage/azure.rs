//! The client of a container in Azure's storage, or of a workspace in OneLake.

use std::sync::Arc;

use object_store::ObjectStore;
use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder, authority_hosts};

use super::setup;
use super::signer::Signer;
use super::transport::Transport;
use crate::net::{Http, Properties, retries, variable};
use crate::{Error, Result, Setting};

const PUBLIC_CLOUD: &str = "core.windows.net";
const ONELAKE: &str = "fabric.microsoft.com";
/// What their accounts' hosts end with, and where their principals log in.
const SOVEREIGN_CLOUDS: [(&str, &str); 2] = [
    ("core.chinacloudapi.cn", authority_hosts::AZURE_CHINA),
    ("core.usgovcloudapi.net", authority_hosts::AZURE_GOVERNMENT),
];

/// `host` is the location's.
pub(super) fn client(
    container: &str,
    host: Option<&str>,
    properties: &Properties,
    http: Http,
) -> Result<Arc<dyn ObjectStore>> {
    let builder = builder(host, properties)?.with_container_name(container).with_retry(retries());
    // The credential chain comes only with a store, so a first one is built for it.
    let first = builder.clone().with_http_connector(http.clone()).build();
    let credentials = first.map_err(|error| setup::failed(&error, properties))?.credentials().clone();
    let account = builder.get_config_value(&Key::AccountName).unwrap_or_default();
    let signer = Signer::Azure { credentials: credentials.clone(), account };
    let transport = Transport { http, signer, region: None };
    setup::built(builder.with_credentials(credentials).with_http_connector(transport).build(), properties)
}

fn builder(host: Option<&str>, properties: &Properties) -> Result<MicrosoftAzureBuilder> {
    let settings = Settings { properties, account_of_location: host.and_then(|host| host.split('.').next()) };
    let shared_key = properties.first(&["adls.account-key", "adls.auth.shared-key.account.key"]);
    let secrets = [
        (Key::AccessKey, shared_key.or(settings.in_connection("AccountKey"))),
        (Key::SasKey, settings.for_account("adls.sas-token").or(settings.in_connection("SharedAccessSignature"))),
        (Key::Token, properties.get("adls.token")),
        (Key::ClientSecret, properties.get("adls.client-secret")),
    ];
    // The environment's credentials would be tried first.
    let is_given = secrets.iter().any(|(_, value)| value.is_some());
    let builder = if is_given { MicrosoftAzureBuilder::new() } else { MicrosoftAzureBuilder::from_env() };

    let has_endpoint = builder.get_config_value(&Key::Endpoint).is_some()
        || builder.get_config_value(&Key::UseEmulator).is_some_and(|value| setup::is_on(&value));
    let endpoint = match (settings.endpoint(), host) {
        (Some(text), _) => Some(setup::endpoint("the property adls.connection-string", &text)?.to_string()),
        (None, Some(host)) if !has_endpoint => blob_host(host)?.map(|host| format!("https://{host}")),
        (None, _) => None,
    };
    let login = variable("AZURE_AUTHORITY_HOST").or_else(|| {
        let chosen = builder.get_config_value(&Key::AuthorityHost);
        chosen.or_else(|| Some(sovereign_cloud(endpoint.as_deref()?.trim_end_matches('/'))?.1.into()))
    });
    let others = [
        (Key::AccountName, settings.account()),
        (Key::ClientId, properties.get("adls.client-id")),
        (Key::AuthorityId, properties.get("adls.tenant-id")),
        (Key::AuthorityHost, login.as_deref().map(|url| url.trim_end_matches('/'))),
        (Key::Endpoint, endpoint.as_deref().map(|url| url.trim_end_matches('/'))),
        (Key::SkipSignature, properties.get("adls.anon")),
    ];
    let given = secrets.into_iter().chain(others).filter_map(|(key, value)| Some((key, value?)));
    let builder = given.fold(builder, |builder, (key, value)| builder.with_config(key, value));
    if has_part_of_a_principal(&builder) {
        let message = "an Azure service principal needs its client id and its tenant id too. Give adls.client-id, \
                       adls.tenant-id and adls.client-secret together, or all as AZURE_ variables";
        return Err(Error::usage(message).about(Setting::Property));
    }
    Ok(builder)
}

/// `object_store` would pass over it, and sign as the machine's managed identity.
fn has_part_of_a_principal(builder: &MicrosoftAzureBuilder) -> bool {
    let has = |key: &Key| builder.get_config_value(key).is_some_and(|value| !value.is_empty());
    let is_on = |key: &Key| builder.get_config_value(key).is_some_and(|value| setup::is_on(&value));
    let is_unneeded = [Key::AccessKey, Key::SasKey, Key::Token].iter().any(has)
        || [Key::SkipSignature, Key::UseEmulator, Key::UseAzureCli].iter().any(is_on);
    let has_proof = [Key::ClientSecret, Key::FederatedTokenFile].iter().any(has);
    has_proof && !is_unneeded && ![Key::ClientId, Key::AuthorityId].iter().all(has)
}

/// Where the Blob API of a location's host is. `None` is the public cloud.
///
/// A table's metadata may name any host, and credentials go to Microsoft's alone.
fn blob_host(host: &str) -> Result<Option<String>> {
    let host = host.to_ascii_lowercase();
    let Some((account, _)) = host.split_once('.') else { return Ok(None) };
    if is_within(&host, PUBLIC_CLOUD) {
        Ok(None)
    } else if let Some((suffix, _)) = sovereign_cloud(&host) {
        Ok(Some(format!("{account}.blob.{suffix}")))
    } else if ["dfs", "blob"].iter().any(|api| is_within(&host, &format!("{api}.{ONELAKE}"))) {
        Ok(Some(host.replace(&format!(".dfs.{ONELAKE}"), &format!(".blob.{ONELAKE}"))))
    } else {
        Err(Error::usage(format!(
            "{host} is not a host of Azure's storage or of OneLake, so it is sent no credentials. If the table is \
             there, give the host of its Blob API as the property adls.account-host"
        ))
        .about(Setting::Property))
    }
}

fn sovereign_cloud(host: &str) -> Option<(&'static str, &'static str)> {
    SOVEREIGN_CLOUDS.into_iter().find(|(suffix, _)| is_within(host, suffix))
}

fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|start| start.ends_with('.'))
}

struct Settings<'a> {
    properties: &'a Properties,
    account_of_location: Option<&'a str>,
}

impl<'a> Settings<'a> {
    /// Iceberg Java puts the account, or its whole host, at the end of a property's name.
    fn for_account(&self, key: &str) -> Option<&'a str> {
        let own = self.properties.iter().find(|(name, _)| {
            let host = name.strip_prefix(key).and_then(|rest| rest.strip_prefix('.'));
            host.is_some_and(|host| host.split('.').next() == self.account_of_location)
        });
        own.map(|(_, value)| value).or(self.properties.get(key))
    }

    fn connection(&self) -> &'a str {
        self.for_account("adls.connection-string").unwrap_or_default()
    }

    fn in_connection(&self, name: &str) -> Option<&'a str> {
        let mut parts = self.connection().split(';').filter_map(|part| part.split_once('='));
        parts.find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    fn account(&self) -> Option<&'a str> {
        self.account_of_location
            .or(self.properties.first(&["adls.account-name", "adls.auth.shared-key.account.name"]))
            .or(self.in_connection("AccountName"))
    }

    /// The one that the properties give.
    fn endpoint(&self) -> Option<String> {
        let whole = Some(self.connection()).filter(|text| text.starts_with("http"));
        if let Some(url) = self.in_connection("BlobEndpoint").or(whole) {
            return Some(url.into());
        }
        let get = |key| self.properties.get(key);
        let scheme =
            get("adls.blob-storage-scheme").or(self.in_connection("DefaultEndpointsProtocol")).unwrap_or("https");
        match (get("adls.account-host"), get("adls.blob-storage-authority"), self.in_connection("EndpointSuffix")) {
            (Some(host), ..) => Some(format!("{scheme}://{host}")),
            (_, Some(suffix), _) if suffix.starts_with('.') => Some(format!("{scheme}://{}{suffix}", self.account()?)),
            (_, Some(authority), _) => Some(format!("{scheme}://{authority}/{}", self.account()?)),
            (.., suffix) => Some(format!("{scheme}://{}.blob.{}", self.account()?, suffix?)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(host: &str, key: Key, more: &[(&str, &str)]) -> Result<Option<String>> {
        let properties = [("adls.token", "t")].iter().chain(more).copied().collect();
        Ok(builder(Some(host), &properties)?.get_config_value(&key))
    }

    #[test]
    fn a_location_chooses_among_microsofts_clouds() {
        for (host, endpoint) in [
            ("shop", None),
            ("shop.dfs.core.windows.net", None),
            ("shop.dfs.core.chinacloudapi.cn", Some("https://shop.blob.core.chinacloudapi.cn")),
            ("shop.blob.core.usgovcloudapi.net", Some("https://shop.blob.core.usgovcloudapi.net")),
            ("onelake.dfs.fabric.microsoft.com", Some("https://onelake.blob.fabric.microsoft.com")),
            ("westus-onelake.blob.fabric.microsoft.com", Some("https://westus-onelake.blob.fabric.microsoft.com")),
            ("0a1b.z0a.dfs.fabric.microsoft.com", Some("https://0a1b.z0a.blob.fabric.microsoft.com")),
        ] {
            assert_eq!(setting(host, Key::Endpoint, &[]).unwrap().as_deref(), endpoint, "{host}");
        }
        let login = setting("shop.dfs.core.chinacloudapi.cn", Key::AuthorityHost, &[]).unwrap();
        assert_eq!(login.as_deref(), Some("https://login.chinacloudapi.cn"));
    }

    #[test]
    fn any_other_host_needs_a_property() {
        for host in ["shop.example", "shop.dfs.core.windows.net.example", "a.xdfs.fabric.microsoft.com"] {
            assert!(setting(host, Key::Endpoint, &[]).unwrap_err().to_string().contains("adls.account-host"));
            let given = setting(host, Key::Endpoint, &[("adls.account-host", "near")]).unwrap();
            assert_eq!(given.as_deref(), Some("https://near"));
        }
    }
}
