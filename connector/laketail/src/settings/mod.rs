//! Each setting is declared once, beside the struct that it fills. Flags, variables and the config file all give it a
//! [`Value`], so they cannot disagree on what is valid.

mod flags;
mod masks;
pub mod parse;
mod process;
mod setting;
mod table;
mod value;
mod worker;

pub use flags::Flags;
pub use process::{LogFormat, ProcessOptions};
pub use setting::{Layer, Settings, fill};
pub use value::Value;
pub use worker::WorkerOptions;
