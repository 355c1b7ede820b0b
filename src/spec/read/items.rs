//! Reads a list of maps, and blames each fault at the line of its own key.

use super::Reader;
use crate::finding::Finding;
use crate::inventory::{Located, mask_quoted};
use crate::spec::kind::{is_blank, scalar};
use crate::spec::{Kind, Setting, names};

pub struct Item {
    row: &'static Setting,
    pub located: Located,
}

impl Item {
    /// The items of a setting that is a list.
    pub fn listed(r: &mut Reader, row: &'static Setting) -> Vec<Self> {
        let Some(list) = r.located(row) else { return Vec::new() };
        if !list.value.is_array() {
            r.invalid(row, "is not a list", "begin each item with `- `");
        }
        list.items().into_iter().map(|located| Self { row, located }).collect()
    }

    /// Those that are maps with no keys but these.
    pub fn all(r: &mut Reader, row: &'static Setting, keys: &[&str]) -> Vec<Self> {
        Self::listed(r, row).into_iter().filter(|item| item.keeps_to(r, keys)).collect()
    }

    /// The same for the values of a setting that is a map.
    pub fn named(r: &mut Reader, row: &'static Setting, keys: &[&str]) -> Vec<Self> {
        let entries = r.located(row).iter().flat_map(Located::entries).collect::<Vec<_>>();
        let items = entries.into_iter().map(|(_, located)| Self { row, located });
        items.filter(|item| item.keeps_to(r, keys)).collect()
    }

    pub fn keeps_to(&self, r: &mut Reader, keys: &[&str]) -> bool {
        let all = format!("an item has {}", keys.join(", "));
        let Some(map) = self.located.value.as_object() else {
            self.refuse(r, "", "this item is not a map", &all);
            return false;
        };
        let unknown: Vec<&String> = map.keys().filter(|key| !keys.contains(&key.as_str())).collect();
        for key in &unknown {
            let meant =
                names::nearest(key, keys.iter().copied()).map(|meant| format!("did you mean {meant}?"));
            self.refuse(r, key, &format!("{key:?} is not a key of an item"), meant.as_ref().unwrap_or(&all));
        }
        unknown.is_empty()
    }

    /// At that key, or else at the item.
    pub fn refuse(&self, r: &mut Reader, key: &str, why: &str, fix: &str) {
        let place = self.located.get(key).map_or(self.located.place.clone(), |part| part.place);
        let finding = Finding::error("value-invalid", format!("in {}, {}", self.row, mask_quoted(why)));
        r.refused.insert(self.row);
        r.report(finding.fix(fix).at(place).setting(self.row));
    }

    pub fn has(&self, key: &str) -> bool {
        !is_blank(&self.located.value[key])
    }

    /// In normal form. A number is taken as it was spelt.
    pub fn value(&self, r: &mut Reader, key: &str, kind: Kind) -> Option<serde_json::Value> {
        let part = self.located.get(key).filter(|_| self.has(key))?;
        let refuse = |fault: crate::spec::kind::Fault| {
            self.refuse(r, key, &format!("{key} {}", fault.why), &format!("make it {}", kind.describe()));
        };
        kind.accept(&part.source_text().map_or(part.value.clone(), Into::into)).map_err(refuse).ok()
    }

    pub fn optional(&self, r: &mut Reader, key: &str, kind: Kind) -> Option<String> {
        scalar(&self.value(r, key, kind)?)
    }

    pub fn required(&self, r: &mut Reader, key: &str, kind: Kind) -> Option<String> {
        if !self.has(key) {
            self.refuse(
                r,
                key,
                &format!("this item has no {key}"),
                &format!("give it {key}: {}", kind.describe()),
            );
        }
        self.optional(r, key, kind)
    }
}
