//! The one error type. It says what happened; [`policy`](crate::policy) says what to do about it.

use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::Arc;

use laketail_changelog::ErrorKind as TableErrorKind;
use laketail_checkpoints::Error as StoreError;
use parking_lot::Mutex;

pub type Result<T, E = Error> = std::result::Result<T, E>;

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

/// Decoders panic on some corrupt files, which becomes an error that names the file. The text of a panic can
/// hold a row value, so only its place is kept.
pub fn silence_panics() {
    std::panic::set_hook(Box::new(|panic| {
        *LAST_PANIC.lock() = panic.location().map(ToString::to_string).unwrap_or_default()
    }));
}

/// Turns a panic into an error.
pub fn catch_bugs<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::panicked()))
}

/// From the least to the most pressing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A service did not answer.
    Unavailable,
    /// Somebody holds a lock on the table's target.
    Locked,
    /// Another writer opened the slot.
    Fenced,
    /// A file cannot be read, a service refuses, or anything that has no other kind.
    Failed,
    /// A panic, or a broken invariant.
    Bug,
    /// A name or a setting is wrong.
    Usage,
    /// There are several ways on, and only an operator can choose.
    NeedsDecision,
    /// New events would not fit those already sent.
    Mismatch,
    /// The changes can no longer be worked out.
    HistoryLost,
    /// The table was dropped, and another has its name.
    TableReplaced,
}

impl Kind {
    /// Whether the table stays stopped until somebody decides how it goes on.
    pub fn needs_operator(self) -> bool {
        matches!(self, Self::NeedsDecision | Self::Mismatch | Self::HistoryLost | Self::TableReplaced)
    }

    pub fn exit_status(self) -> u8 {
        match self {
            Self::Usage => 2,
            _ if self.needs_operator() => 3,
            _ => 1,
        }
    }
}

/// It prints as `CONTEXT: TABLE: MESSAGE. ADVICE`.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: Kind,
    context: Option<String>,
    table: Option<String>,
    file: Option<String>,
    /// The key of the setting that the error is about.
    setting: Option<&'static str>,
    /// A table, a namespace or a folder does not exist.
    is_missing: bool,
    awaited_shard: Option<u32>,
    message: String,
    advice: Option<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self(Box::new(Details {
            kind,
            context: None,
            table: None,
            file: None,
            setting: None,
            is_missing: false,
            awaited_shard: None,
            message: message.to_string(),
            advice: None,
            source: None,
        }))
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(Kind::Failed, message)
    }

    pub fn decision(message: impl Display) -> Self {
        Self::new(Kind::NeedsDecision, message)
    }

    pub fn mismatch(message: impl Display) -> Self {
        Self::new(Kind::Mismatch, message)
    }

    /// A shard cannot go on until the table's shard of this index has.
    pub fn awaiting_shard(index: u32, message: impl Display) -> Self {
        let mut error = Self::new(Kind::Unavailable, message);
        error.0.awaited_shard = Some(index);
        error
    }

    /// For the latest panic.
    pub fn panicked() -> Self {
        Self::new(Kind::Bug, format!("laketail has a bug, at {}", LAST_PANIC.lock()))
    }

    /// For an invariant that the caller finds broken.
    #[track_caller]
    pub fn bug() -> Self {
        Self::new(Kind::Bug, format!("laketail has a bug, at {}", Location::caller()))
    }

    fn from_source(kind: Kind, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        let mut error = Self::new(kind, &source);
        error.0.source = Some(Arc::new(source));
        error
    }

    pub fn with_kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Says how to go on, unless that has been said.
    pub fn with_advice(mut self, advice: impl Display) -> Self {
        self.0.advice.get_or_insert_with(|| advice.to_string());
        self
    }

    pub fn in_table(mut self, table: impl Display) -> Self {
        self.0.table.get_or_insert_with(|| table.to_string());
        self
    }

    /// Names what else it concerns, such as a pipeline or a line of the config file.
    pub fn about(mut self, subject: impl Display) -> Self {
        match (&self.0.table, &self.0.context) {
            (None, _) => self.0.message = format!("{subject}: {}", self.0.message),
            (Some(_), None) => self.0.context = Some(subject.to_string()),
            (Some(_), Some(context)) => self.0.context = Some(format!("{subject}: {context}")),
        }
        self
    }

    /// For where the table is already named.
    pub fn without_table(mut self) -> Self {
        self.0.table = None;
        self
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn table(&self) -> Option<&str> {
        self.0.table.as_deref()
    }

    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    pub fn setting(&self) -> Option<&'static str> {
        self.0.setting
    }

    pub fn awaited_shard(&self) -> Option<u32> {
        self.0.awaited_shard
    }

    pub fn is_missing(&self) -> bool {
        self.0.is_missing
    }
}

/// Names and paths come from tables, so they must not drive a terminal.
impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { context, table, message, advice, .. } = &*self.0;
        let mut text: String = context.iter().chain(table).map(|subject| format!("{subject}: ")).collect();
        text += message;
        if let Some(advice) = advice {
            text += &format!(". {advice}");
        }
        text.chars().try_for_each(|c| if c.is_control() { c.escape_default().fmt(f) } else { c.fmt(f) })
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl From<laketail_changelog::Error> for Error {
    fn from(source: laketail_changelog::Error) -> Self {
        let kind = match source.kind() {
            TableErrorKind::Usage => Kind::Usage,
            TableErrorKind::Unavailable => Kind::Unavailable,
            TableErrorKind::HistoryLost => Kind::HistoryLost,
            _ => Kind::Failed,
        };
        let file = source.file().map(String::from);
        let setting = source.setting().map(|setting| setting.key());
        let is_missing = source.is_missing();
        let mut error = Self::from_source(kind, source);
        error.0.is_missing = is_missing;
        error.0.file = file;
        error.0.setting = setting;
        error
    }
}

impl From<StoreError> for Error {
    fn from(source: StoreError) -> Self {
        let kind = match source {
            StoreError::Config(_) => Kind::Usage,
            StoreError::Unavailable(_) => Kind::Unavailable,
            StoreError::Fenced(_) => Kind::Fenced,
            StoreError::Checkpoints(_) | StoreError::TooLarge { .. } => Kind::NeedsDecision,
            _ => Kind::Failed,
        };
        Self::from_source(kind, source)
    }
}
