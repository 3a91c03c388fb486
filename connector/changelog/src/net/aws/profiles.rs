//! AWS's config and credentials files, which the SDK parses.

use std::io::ErrorKind;
use std::path::PathBuf;

use aws_config::profile::ProfileSet;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_smithy_types::error::display::DisplayErrorContext;
use aws_types::os_shim_internal::{Env, Fs};

use crate::net::{runtime, variable};
use crate::{Error, Result};

const DEFAULT_PROFILE: &str = "default";
/// A profile with any of these says who to sign as.
const IDENTITY_KEYS: [&str; 10] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "credential_process",
    "credential_source",
    "login_session",
    "role_arn",
    "sso_account_id",
    "sso_session",
    "sso_start_url",
    "web_identity_token_file",
];

#[derive(Clone)]
pub(super) struct Profiles {
    pub files: EnvConfigFiles,
    /// The profile that the user named.
    pub chosen: Option<String>,
    /// A flaw in the files matters only if the credentials are to come from them.
    parsed: Result<ProfileSet>,
}

impl Profiles {
    pub fn read(chosen: Option<String>) -> Result<Self> {
        let config = text_of("AWS_CONFIG_FILE", "config");
        let credentials = text_of("AWS_SHARED_CREDENTIALS_FILE", "credentials");
        let files = EnvConfigFiles::builder()
            .with_contents(EnvConfigFileKind::Config, tidy(config.as_deref().unwrap_or_default(), "profile "))
            .with_contents(EnvConfigFileKind::Credentials, tidy(credentials.as_deref().unwrap_or_default(), ""))
            .build();
        let name = chosen.clone().unwrap_or(DEFAULT_PROFILE.into());
        let parsed =
            runtime()?.block_on(aws_config::profile::load(&Fs::real(), &Env::real(), &files, Some(name.into())));
        let parsed = parsed.map_err(|error| {
            Error::usage(format!("AWS's config or credentials file is not valid: {}", cause_of(&error)))
        });
        Ok(Self { files, chosen, parsed: config.and(credentials).and(parsed) })
    }

    pub fn name(&self) -> &str {
        self.chosen.as_deref().unwrap_or(DEFAULT_PROFILE)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.parsed.as_ref().ok()?.get(key).filter(|value| !value.is_empty())
    }

    /// Whether the profile says who to sign as. It is an error if the user named one that is not there.
    pub fn has_identity(&self) -> Result<bool> {
        let name = self.name();
        let profiles = self.parsed.as_ref().map_err(Error::clone)?;
        if name != DEFAULT_PROFILE && profiles.get_profile(name).is_none() {
            return Err(Error::usage(format!(
                "there is no AWS profile {name:?}. Check its name, AWS_CONFIG_FILE and AWS_SHARED_CREDENTIALS_FILE"
            )));
        }
        Ok(IDENTITY_KEYS.iter().any(|key| self.get(key).is_some()))
    }
}

/// The parser's own words, which give the line's number and none of its text.
fn cause_of(error: &(dyn std::error::Error + 'static)) -> String {
    let words = DisplayErrorContext(error.source().unwrap_or(error)).to_string();
    let words = words.split(" (EnvConfig").next().unwrap_or_default();
    words.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A file that is not there is empty. So is one in a home folder that this user may not enter, as in many containers,
/// and the folder that Docker mounts in place of a missing file.
fn text_of(setting: &str, name: &str) -> Result<String> {
    let given = variable(setting);
    let home = std::env::home_dir();
    let path = match given.as_deref() {
        None => home.map(|home| home.join(".aws").join(name)),
        Some(path) => match path.strip_prefix("~/") {
            Some(rest) => home.map(|home| home.join(rest)),
            None => Some(PathBuf::from(path)),
        },
    };
    let Some(path) = path else { return Ok(String::new()) };
    match std::fs::read_to_string(&path) {
        Ok(text) => Ok(text),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => Ok(String::new()),
        Err(_) if given.is_none() && !path.exists() => Ok(String::new()),
        Err(error) => Err(Error::usage(format!("cannot read AWS's {name} file {}: {error}", path.display()))),
    }
}

/// The SDK is stricter than people are. It takes no byte order mark, no indented setting and no stray line, and it
/// passes over a profile whose heading has the other file's `prefix`. Lines keep their numbers.
fn tidy(text: &str, prefix: &str) -> String {
    let mut lines = Vec::new();
    // That of a setting with no value, whose own settings are indented further.
    let mut parent_indent = None;
    let mut is_in_section = false;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let indent = line.len() - line.trim_start().len();
        let bare = line.trim();
        is_in_section |= bare.starts_with('[');
        if bare.starts_with(['#', ';']) || is_stray(bare, is_in_section) {
            lines.push(String::new());
        } else if parent_indent.is_some_and(|parent| indent > parent) {
            lines.push(line.to_owned());
        } else {
            parent_indent = bare.ends_with('=').then_some(indent).filter(|_| bare.matches('=').count() == 1);
            lines.push(profile_in(bare).map_or_else(|| bare.to_owned(), |name| format!("[{prefix}{name}]")));
        }
    }
    lines.join("\n")
}

/// A line that is no heading and no setting is passed over, unless it was meant to say who to sign as.
fn is_stray(line: &str, is_in_section: bool) -> bool {
    let is_setting = is_in_section && line.find('=').is_some_and(|at| at > 0);
    let lower = line.to_ascii_lowercase();
    !is_setting && !line.starts_with('[') && !IDENTITY_KEYS.iter().any(|key| lower.starts_with(key))
}

fn profile_in(heading: &str) -> Option<&str> {
    let (title, _) = heading.strip_prefix('[')?.split_once(']')?;
    match title.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["profile", name] => Some(name),
        _ => None,
    }
}
