//! The install-only settings as they were at install, kept in the ConfigMap `keelwright`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::spec::{Fixed, ServedEndpoint, Setting, Spec, setting, settings};

/// Its presence says that we built the cluster. Settings may be added within a format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    format: u64,
    /// Values by setting, in the form that an inventory would give them.
    settings: BTreeMap<String, Value>,
    /// While the endpoint moves: the one that `settings` describe, and the new one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint_move: Option<[ServedEndpoint; 2]>,
}

impl Record {
    pub const NAME: &str = "keelwright";
    pub const KEY: &str = "cluster.json";
    const FORMAT: u64 = 1;

    pub fn of(spec: &Spec) -> Self {
        let stored = |row: &Setting| match row.fixed? {
            Fixed::Stored(get, _) => Some((key(row).to_owned(), get(spec)?)),
            _ => None,
        };
        Self { format: Self::FORMAT, settings: settings().filter_map(stored).collect(), endpoint_move: None }
    }

    /// From the ConfigMap's data. The error follows the words "the record".
    pub fn parse(data: &BTreeMap<String, String>) -> Result<Self, String> {
        let text = data.get(Self::KEY).ok_or_else(|| format!("has no key {}", Self::KEY))?;
        let malformed = |error: serde_json::Error| format!("does not parse: {error}");
        // A later format may have any shape.
        let json: Value = serde_json::from_str(text).map_err(malformed)?;
        if let Some(format) = json["format"].as_u64().filter(|format| *format != Self::FORMAT) {
            return Err(format!("has format {format}, and this release reads format {}", Self::FORMAT));
        }
        serde_json::from_value(json).map_err(malformed)
    }

    pub(super) fn get(&self, row: &Setting) -> Option<&Value> {
        self.settings.get(key(row))
    }
}

fn key(row: &Setting) -> &'static str {
    if row == setting::LOADBALANCER_ADDRESS { "endpoint_address" } else { row.name }
}
