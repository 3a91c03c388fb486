//! Where AWS credentials come from.
//!
//! The order and the providers are those of the SDK's default chain. That chain goes on to the next provider when a
//! profile is missing or incomplete, and so signs as somebody else. Here the settings choose one provider, and its
//! failure is final.

use std::fmt::{self, Display};
use std::time::Duration;

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_config::{BehaviorVersion, Region, imds};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials};
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use object_store::aws::AwsCredentialProvider;

use super::profiles::Profiles;
use super::settings::{DEFAULT_REGION, Settings};
use super::{beyond_sdk, sdk_http};
use crate::net::{Http, is_set_to_true, variable};
use crate::{Error, Result, Setting};

pub(super) struct Source {
    base: Base,
    /// Gives the base's credentials where the SDK cannot.
    beyond_sdk: Option<AwsCredentialProvider>,
    /// Assumed with the base's credentials.
    role: Option<Role>,
    profiles: Profiles,
    region: Region,
    http: SharedHttpClient,
}

enum Base {
    Keys(Credentials),
    Profile,
    WebIdentity,
    Container,
    Instance,
}

struct Role {
    arn: String,
    session_name: String,
    external_id: Option<String>,
    lifetime: Option<Duration>,
    tags: Vec<(String, String)>,
}

impl Source {
    /// Nobody is contacted yet.
    pub fn choose(settings: &Settings, http: &Http) -> Result<Self> {
        let base = Base::choose(settings)?;
        let region = settings.region.as_deref().unwrap_or(DEFAULT_REGION);
        let unusual = match base {
            Base::Keys(_) | Base::Profile => None,
            Base::WebIdentity => beyond_sdk::web_identity(&variable, region),
            Base::Container => beyond_sdk::container(&variable),
            Base::Instance => beyond_sdk::instance(&variable),
        };
        Ok(Self {
            base,
            beyond_sdk: unusual.map(|config| beyond_sdk::provider(config, http)).transpose()?,
            role: Role::read(settings)?,
            profiles: settings.profiles.clone(),
            region: Region::new(region.to_owned()),
            http: sdk_http::client(http.clone()),
        })
    }

    pub fn is_instance(&self) -> bool {
        matches!(self.base, Base::Instance)
    }

    /// Providers are made anew each time, since they remember their failures and the SSO login that they first saw.
    pub async fn fetch(&self) -> provider::Result {
        let base = self.fetch_base().await?;
        let Some(role) = &self.role else { return Ok(base) };
        let config = aws_config::defaults(BehaviorVersion::latest())
            .http_client(self.http.clone())
            .profile_files(self.profiles.files.clone())
            .profile_name(self.profiles.name())
            .region(self.region.clone())
            .credentials_provider(base);
        let mut builder =
            AssumeRoleProvider::builder(&role.arn).session_name(&role.session_name).configure(&config.load().await);
        if let Some(id) = &role.external_id {
            builder = builder.external_id(id);
        }
        if let Some(lifetime) = role.lifetime {
            builder = builder.session_length(lifetime);
        }
        if !role.tags.is_empty() {
            builder = builder.tags(role.tags.clone());
        }
        builder.build().await.provide_credentials().await
    }

    async fn fetch_base(&self) -> provider::Result {
        if let Some(provider) = &self.beyond_sdk {
            return beyond_sdk::fetch(provider).await;
        }
        let config = ProviderConfig::without_region()
            .with_region(Some(self.region.clone()))
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_http_client(self.http.clone());
        match &self.base {
            Base::Keys(keys) => Ok(keys.clone()),
            Base::Profile => {
                let builder = ProfileFileCredentialsProvider::builder()
                    .configure(&config)
                    .profile_files(self.profiles.files.clone())
                    .profile_name(self.profiles.name());
                builder.build().provide_credentials().await
            }
            Base::WebIdentity => {
                WebIdentityTokenCredentialsProvider::builder().configure(&config).build().provide_credentials().await
            }
            Base::Container => EcsCredentialsProvider::builder().configure(&config).build().provide_credentials().await,
            Base::Instance => {
                let mut client = imds::Client::builder().configure(&config);
                // `object_store`'s name for AWS_EC2_METADATA_SERVICE_ENDPOINT.
                if let Some(endpoint) = variable("AWS_METADATA_ENDPOINT") {
                    client = client.endpoint(endpoint).map_err(CredentialsError::invalid_configuration)?;
                }
                let builder = ImdsCredentialsProvider::builder().configure(&config).imds_client(client.build());
                builder.build().provide_credentials().await
            }
        }
    }
}

impl Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(role) = &self.role {
            write!(out, "the role {}, assumed with ", role.arn)?;
        }
        match self.base {
            Base::Keys(_) => write!(out, "the given keys"),
            Base::Profile => write!(out, "the profile {:?}", self.profiles.name()),
            Base::WebIdentity => write!(out, "the web identity of AWS_WEB_IDENTITY_TOKEN_FILE"),
            Base::Container => write!(out, "the container's role"),
            Base::Instance => write!(out, "the instance's role"),
        }
    }
}

impl Base {
    fn choose(settings: &Settings) -> Result<Self> {
        let service = settings.service;
        match (settings.property("access-key-id"), settings.property("secret-access-key")) {
            (Some(id), Some(secret)) => return Self::keys(id, secret, settings.property("session-token")),
            (None, None) => {}
            _ => {
                return Err(Error::usage(format!("give both {service}.access-key-id and {service}.secret-access-key"))
                    .about(Setting::Property));
            }
        }
        let is_profile_given = settings.property("profile-name").is_some();
        let secret = variable("AWS_SECRET_ACCESS_KEY");
        if !is_profile_given && let Ok(id) = std::env::var("AWS_ACCESS_KEY_ID") {
            let token = variable("AWS_SESSION_TOKEN").or_else(|| variable("AWS_TOKEN"));
            return Self::keys(&id, &secret.unwrap_or_default(), token.as_deref());
        }
        if settings.profiles.has_identity()? {
            return Ok(Self::Profile);
        }
        let no_identity =
            || Error::usage(format!("the AWS profile {:?} has no keys, role or login", settings.profiles.name()));
        if is_profile_given {
            Err(no_identity())
        } else if secret.is_some() {
            Err(Error::usage("AWS_SECRET_ACCESS_KEY is set, but AWS_ACCESS_KEY_ID is not. Set both or neither"))
        } else if variable("AWS_WEB_IDENTITY_TOKEN_FILE").is_some() {
            Ok(Self::WebIdentity)
        } else if variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").is_some()
            || variable("AWS_CONTAINER_CREDENTIALS_FULL_URI").is_some()
        {
            Ok(Self::Container)
        } else if settings.profiles.chosen.is_some() {
            Err(no_identity())
        } else if is_set_to_true("AWS_EC2_METADATA_DISABLED") {
            Err(Error::usage(format!(
                "no AWS credentials were found. Give the properties {service}.access-key-id and \
                 {service}.secret-access-key, or set them as the AWS command line takes them"
            )))
        } else {
            Ok(Self::Instance)
        }
    }

    fn keys(id: &str, secret: &str, token: Option<&str>) -> Result<Self> {
        cleaned(&Credentials::new(id, secret, token.map(String::from), None, "laketail")).map(Self::Keys)
    }
}

/// Keys go into headers, and files of secrets often end in a line break.
pub(super) fn cleaned(credentials: &Credentials) -> Result<Credentials> {
    let clean = |key: &str| {
        let usable = Some(key.trim()).filter(|key| !key.is_empty() && key.chars().all(|c| !c.is_control()));
        usable
            .map(String::from)
            .ok_or_else(|| Error::usage("an AWS key is empty or has a control character in it. Check the credentials"))
    };
    let token = credentials.session_token().filter(|token| !token.is_empty()).map(clean).transpose()?;
    let id = clean(credentials.access_key_id())?;
    Ok(Credentials::new(id, clean(credentials.secret_access_key())?, token, credentials.expiry(), "laketail"))
}

impl Role {
    /// PyIceberg says `role-arn`, and Iceberg Java `client.assume-role.arn`.
    fn read(settings: &Settings) -> Result<Option<Self>> {
        let properties = settings.properties;
        let java = |name: &str| properties.get(&format!("client.assume-role.{name}"));
        let Some(arn) = settings.property("role-arn").or(java("arn")) else { return Ok(None) };
        let tags = properties
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix("client.assume-role.tags.")?.into(), value.into())));
        Ok(Some(Self {
            arn: arn.trim().into(),
            session_name: settings.property("role-session-name").or(java("session-name")).unwrap_or("laketail").into(),
            external_id: java("external-id").map(String::from),
            lifetime: properties.duration("client.assume-role.timeout-sec", Duration::from_secs(1))?,
            tags: tags.collect(),
        }))
    }
}
