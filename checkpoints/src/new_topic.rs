//! What the brokers are asked for when a topic is created.

use std::collections::BTreeMap;

#[doc(hidden)]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewTopic {
    pub name: String,
    /// `None` leaves it to the brokers.
    pub partitions: Option<i32>,
    /// `None` leaves it to the brokers.
    pub replication_factor: Option<i32>,
    /// The topic is not created without these.
    pub settings: BTreeMap<String, String>,
    /// These are left out if the brokers refuse them. `settings` win over them.
    pub preferred: BTreeMap<String, String>,
}

impl NewTopic {
    pub fn new(name: &str, partitions: Option<i32>) -> Self {
        Self {
            name: name.into(),
            partitions,
            replication_factor: None,
            settings: BTreeMap::new(),
            preferred: BTreeMap::new(),
        }
    }
}

pub(crate) fn owned_settings(settings: &[(&str, &str)]) -> BTreeMap<String, String> {
    settings.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
}
