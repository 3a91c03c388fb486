//! A pipeline's settings, and the files that they come from.

mod file;
mod fit;
mod inputs;
mod layers;
mod references;
mod target;
mod watch;

pub use layers::Config;
pub use target::TargetOptions;
pub use watch::Watch;
