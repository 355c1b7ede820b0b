//! Looks settings up by the table, and turns what is wrong with them into findings.

use std::rc::Rc;
use std::str::FromStr;

use semver::Version;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::lookup::{self, Found};
use crate::finding::{Finding, Place};
use crate::hash::{HashMap, HashSet};
use crate::inventory::Inventory;
use crate::secret::Secret;
use crate::spec::groups::{self, Membership};
use crate::spec::kind::scalar;
use crate::spec::{Arch, Kind, Setting, jinja, setting, settings, versions};

/// Only what is asked for is evaluated, so a broken template that we do not need is no finding.
pub struct Reader<'a> {
    pub inventory: &'a Inventory,
    pub viya: bool,
    pub findings: Vec<Finding>,
    /// Settings whose value could not be used.
    pub refused: HashSet<&'static str>,
    /// The settings that the inventory defines anywhere.
    defined: HashMap<&'static str, &'static Setting>,
    /// The inventory with defaults for its templates.
    jinja: Inventory,
    kubernetes: Version,
    members: lookup::Members,
    cluster: HashMap<&'static str, Option<Found>>,
    /// The host whose settings are being read, and what has been found for it.
    host: Option<&'a str>,
    kin: Option<usize>,
    own: HashMap<&'static str, Rc<Found>>,
    /// What hosts in the same groups are bound to share, so that it is judged once for them all.
    inherited: HashMap<(Option<usize>, &'static str), Option<Rc<Found>>>,
}

impl<'a> Reader<'a> {
    pub fn new(inventory: &'a Inventory, membership: &Membership) -> Self {
        let is_defined =
            |row: &&Setting| row.spellings().any(|name| inventory.is_defined(lookup::split(name).0));
        let kubernetes = default("kube_version").unwrap_or_else(|| Version::new(1, 0, 0));
        Self {
            inventory,
            viya: groups::is_viya(inventory),
            findings: Vec::new(),
            refused: HashSet::default(),
            defined: settings().filter(is_defined).map(|row| (row.name, row)).collect(),
            jinja: jinja::with_defaults(inventory, &kubernetes, Arch::default()),
            kubernetes,
            members: lookup::Members::new(inventory, membership),
            cluster: HashMap::default(),
            host: None,
            kin: None,
            own: HashMap::default(),
            inherited: HashMap::default(),
        }
    }

    /// Comes first, as other settings' defaults follow from it.
    pub fn kubernetes(&mut self) -> Version {
        let text = self.text("kube_version");
        let minor =
            || text.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
        let version =
            text.parse().ok().or_else(|| minor().map(|(major, minor)| versions::newest_patch(major, minor)));
        if let Some(version) = version.filter(|version| *version != self.kubernetes) {
            self.jinja = jinja::with_defaults(self.inventory, &version, Arch::default());
            self.kubernetes = version;
        }
        self.kubernetes.clone()
    }

    pub fn enter(&mut self, host: &'a str) {
        self.host = Some(host);
        self.kin = self.inventory.kin(host);
    }

    /// Where the host's settings were found.
    pub fn leave(&mut self) -> HashMap<&'static str, Place> {
        self.host = None;
        self.own.drain().filter_map(|(name, found)| Some((name, found.place.clone()?))).collect()
    }

    pub fn host_place(&self, host: &str) -> Option<Place> {
        self.inventory.host_place(host)
    }

    /// The cluster-wide settings that were asked for and are set.
    pub fn set(&self) -> HashMap<&'static str, Option<Place>> {
        self.cluster.iter().filter_map(|(name, found)| Some((*name, found.as_ref()?.place.clone()))).collect()
    }

    fn find(&mut self, name: &'static str) -> Option<&Found> {
        debug_assert!(setting(name).is_some_and(|row| row.name == name), "{name} is not in the table");
        let row = *self.defined.get(name)?;
        let before = self.findings.len();
        if let Some(host) = self.host.filter(|_| row.per_host) {
            if !self.own.contains_key(name) {
                let found = self.for_host(host, row)?;
                self.own.insert(name, found);
            }
        } else if !self.cluster.contains_key(name) {
            let found = lookup::for_cluster(&self.jinja, &self.members, row, &mut self.findings);
            self.cluster.insert(name, found);
        }
        if self.findings.len() > before && self.found(name).is_some_and(|found| found.value.is_none()) {
            self.refused.insert(name);
        }
        self.found(name)
    }

    fn for_host(&mut self, host: &str, row: &'static Setting) -> Option<Rc<Found>> {
        if let Some(found) = self.inherited.get(&(self.kin, row.name)) {
            return found.clone();
        }
        let (found, shared) = lookup::for_host(&self.jinja, host, row, &mut self.findings);
        let found = found.map(Rc::new);
        if shared {
            self.inherited.insert((self.kin, row.name), found.clone());
        }
        found
    }

    fn found(&self, name: &str) -> Option<&Found> {
        self.own.get(name).map(Rc::as_ref).or_else(|| self.cluster.get(name)?.as_ref())
    }

    /// What the inventory sets, in normal form; `None` also where that was refused.
    pub fn get(&mut self, name: &'static str) -> Option<Value> {
        self.find(name)?.value.clone()
    }

    /// Whether it is set, to anything.
    pub fn has(&mut self, name: &'static str) -> bool {
        self.find(name).is_some()
    }

    /// The spelling in which it is set.
    pub fn spelling(&mut self, name: &'static str) -> &'static str {
        self.find(name).map_or(name, |found| found.spelling)
    }

    /// Without the table's default.
    pub fn opt<T: FromStr>(&mut self, name: &'static str) -> Option<T> {
        match self.find(name)?.value.as_ref()? {
            Value::String(text) => text.parse().ok(),
            other => scalar(other)?.parse().ok(),
        }
    }

    /// With the table's default.
    pub fn value<T: FromStr + Default>(&mut self, name: &'static str) -> T {
        self.opt(name).or_else(|| default(name)).unwrap_or_default()
    }

    pub fn text(&mut self, name: &'static str) -> String {
        self.value(name)
    }

    pub fn flag(&mut self, name: &'static str) -> bool {
        self.value(name)
    }

    pub fn version(&mut self, name: &'static str) -> Version {
        self.opt(name).or_else(|| default(name)).unwrap_or_else(|| Version::new(0, 0, 0))
    }

    pub fn secret(&mut self, name: &'static str) -> Option<Secret> {
        self.opt::<String>(name).map(Secret::new)
    }

    pub fn list(&mut self, name: &'static str) -> Vec<String> {
        self.shaped(name).unwrap_or_default()
    }

    pub fn map(&mut self, name: &'static str) -> Map<String, Value> {
        match self.get(name) {
            Some(Value::Object(map)) => map,
            _ => Map::new(),
        }
    }

    pub fn shaped<T: DeserializeOwned>(&mut self, name: &'static str) -> Option<T> {
        let error = match serde_json::from_value(self.get(name)?) {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let row = setting(name)?;
        let why = if row.secret { String::new() } else { format!(": {error}") };
        self.invalid(name, format!("has the wrong shape{why}"), row.help);
        None
    }

    /// A map of digests that lacks one architecture is no fault, so only a failure for all is reported.
    pub fn per_arch(&mut self, name: &'static str) -> Vec<(Arch, String)> {
        let Some(row) = self.defined.get(name).copied() else { return Vec::new() };
        let mut values = Vec::new();
        let mut faults = Vec::new();
        for arch in Arch::ALL {
            let jinja = jinja::with_defaults(self.inventory, &self.kubernetes, arch);
            let mut findings = Vec::new();
            let found = lookup::for_cluster(&jinja, &self.members, row, &mut findings);
            let value = found.as_ref().and_then(|found| scalar(found.value.as_ref()?));
            if value.is_some() { &mut self.findings } else { &mut faults }.extend(findings);
            values.extend(value.map(|value| (arch, value)));
            self.cluster.insert(name, found);
        }
        if values.is_empty() {
            self.findings.extend(faults.into_iter().take(1));
        }
        values
    }

    /// Checks one piece of a setting's value.
    pub fn part(&mut self, name: &'static str, kind: Kind, text: &str) -> Option<String> {
        match kind.accept(&text.into()) {
            Ok(value) => scalar(&value),
            Err(fault) => {
                let why = format!("has {text:?}, which {}", fault.why);
                self.refuse(name, fault.id, why, &format!("make it {}", kind.describe()));
                None
            }
        }
    }

    /// An error whose message is the setting's name and `why`, at the item that `why` quotes.
    pub fn finding(&mut self, name: &'static str, id: &str, why: impl AsRef<str>) -> Finding {
        let why = why.as_ref();
        let place = self.find(name).and_then(|found| found.place_of_quoted(why));
        let hosts = self.host.filter(|_| self.own.contains_key(name));
        Finding::error(id, format!("{} {why}", self.spelling(name))).at(place).setting(name).hosts(hosts)
    }

    pub fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    pub fn refuse(&mut self, name: &'static str, id: &str, why: impl AsRef<str>, fix: &str) {
        let finding = self.finding(name, id, why).fix(fix);
        self.refused.insert(name);
        self.report(finding);
    }

    pub fn invalid(&mut self, name: &'static str, why: impl AsRef<str>, fix: &str) {
        self.refuse(name, "value-invalid", why, fix);
    }
}

fn default<T: FromStr>(name: &str) -> Option<T> {
    setting(name)?.default.parse().ok()
}
