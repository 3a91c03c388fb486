//! The settings of a table's topic or copy.

use laketail_kafka::config::TopicOptions;
use laketail_mirror::CopyOptions;

/// Where one table's changes go. Only those of the pipeline's destination are set.
#[derive(Clone, Default)]
pub struct TargetOptions {
    pub topic: TopicOptions,
    pub copy: CopyOptions,
}
