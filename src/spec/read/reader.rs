//! Looks settings up by the table, and turns what is wrong with them into findings.

use std::rc::Rc;
use std::str::FromStr;

use semver::Version;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::lookup::{self, Found};
use crate::finding::{Finding, Place};
use crate::hash::{HashMap, HashSet};
use crate::inventory::{Inventory, Located, mask_quoted};
use crate::secret::Secret;
use crate::spec::groups::{self, Membership};
use crate::spec::kind::scalar;
use crate::spec::{Arch, Given, Kind, Setting, jinja, setting, settings, versions};

/// Only what is asked for is evaluated, so a broken template that we do not need is no finding.
pub struct Reader<'a> {
    pub inventory: &'a Inventory,
    pub viya: bool,
    pub findings: Vec<Finding>,
    /// Settings whose value could not be used.
    pub refused: HashSet<&'static Setting>,
    /// The settings that the inventory defines anywhere.
    defined: HashSet<&'static Setting>,
    /// The inventory with defaults for its templates.
    jinja: Inventory,
    kubernetes: Version,
    members: lookup::Members,
    cluster: HashMap<&'static Setting, Option<Found>>,
    /// The host whose settings are being read, and what has been found for it.
    host: Option<&'a str>,
    group_set: Option<usize>,
    own: HashMap<&'static Setting, Rc<Found>>,
    /// What hosts in the same groups are bound to share, so that it is judged once for them all.
    inherited: HashMap<(Option<usize>, &'static Setting), Option<Rc<Found>>>,
}

impl<'a> Reader<'a> {
    pub fn new(inventory: &'a Inventory, membership: &Membership) -> Self {
        let is_defined =
            |row: &&Setting| row.spellings().any(|name| inventory.is_defined(lookup::split(name).0));
        let kubernetes = default(setting::KUBE_VERSION).unwrap_or_else(|| Version::new(1, 0, 0));
        Self {
            inventory,
            viya: groups::is_viya(inventory),
            findings: Vec::new(),
            refused: HashSet::default(),
            defined: settings().filter(is_defined).collect(),
            jinja: jinja::with_defaults(inventory, &kubernetes, Arch::default()),
            kubernetes,
            members: lookup::Members::new(inventory, membership),
            cluster: HashMap::default(),
            host: None,
            group_set: None,
            own: HashMap::default(),
            inherited: HashMap::default(),
        }
    }

    /// Comes first, as other settings' defaults follow from it.
    pub fn kubernetes(&mut self) -> Version {
        let text = self.text(setting::KUBE_VERSION);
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

    /// Whoever has waived a variable as unsupported has asked for it to be ignored, and it stays so.
    pub fn ignore_waived(&mut self, on_command_line: &[String]) -> Vec<&'static Setting> {
        let mut ignored = Vec::new();
        const ID: &str = "setting-unsupported";
        let waived = [&self.list(setting::KEELWRIGHT_WAIVE), on_command_line].concat();
        let by_name = waived.iter().filter_map(|id| setting::named(id.strip_prefix(ID)?.strip_prefix(':')?));
        let at_once = settings().filter(|row| row.was_unsupported && waived.iter().any(|id| id == ID));
        for row in by_name.chain(at_once) {
            let (value, place) =
                self.without_trace(|r| (r.get(row), r.find(row).and_then(|it| it.place.clone())));
            let is_default = value == row.accept(&row.default.into()).ok();
            let asks = (value.is_some() && !is_default) || (value.is_none() && place.is_some());
            if self.defined.remove(row) && asks {
                let message =
                    format!("{row} is supported, but stays ignored while it is waived as unsupported");
                let note =
                    Finding::note("setting-waived", message).fix("to have it honoured, remove the waiver");
                self.report(note.at(place).setting(row));
                ignored.push(row);
            }
        }
        ignored
    }

    pub fn enter(&mut self, host: &'a str) {
        self.host = Some(host);
        self.group_set = self.inventory.group_set(host);
    }

    /// Where the host's settings were found.
    pub fn leave(&mut self) -> HashMap<&'static Setting, Place> {
        self.host = None;
        self.own.drain().filter_map(|(row, found)| Some((row, found.place.clone()?))).collect()
    }

    pub fn host_place(&self, host: &str) -> Option<Place> {
        self.inventory.host_place(host)
    }

    /// The cluster-wide settings that were asked for and are set.
    pub fn set(&self) -> HashMap<&'static Setting, Given> {
        let given = |row: &Setting, found: &Found| Given {
            place: found.place.clone(),
            fixed_value: row.fixed.and_then(|_| found.value.clone()),
        };
        self.cluster.iter().filter_map(|(row, found)| Some((*row, given(row, found.as_ref()?)))).collect()
    }

    /// Reads cluster-wide settings that may be of no use, so they give no findings and do not count as set.
    pub fn without_trace<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let (findings, before) = (self.findings.len(), (self.cluster.clone(), self.refused.clone()));
        let value = read(self);
        self.findings.truncate(findings);
        (self.cluster, self.refused) = before;
        value
    }

    fn find(&mut self, row: &'static Setting) -> Option<&Found> {
        self.defined.get(row)?;
        let before = self.findings.len();
        if let Some(host) = self.host.filter(|_| row.per_host) {
            if !self.own.contains_key(row) {
                let found = self.for_host(host, row)?;
                self.own.insert(row, found);
            }
        } else if !self.cluster.contains_key(row) {
            let found = lookup::for_cluster(&self.jinja, &self.members, row, &mut self.findings);
            self.cluster.insert(row, found);
        }
        if self.findings.len() > before && self.found(row).is_some_and(|found| found.value.is_none()) {
            self.refused.insert(row);
        }
        self.found(row)
    }

    fn for_host(&mut self, host: &str, row: &'static Setting) -> Option<Rc<Found>> {
        if let Some(found) = self.inherited.get(&(self.group_set, row)) {
            return found.clone();
        }
        let (found, shared) = lookup::for_host(&self.jinja, host, row, &mut self.findings);
        let found = found.map(Rc::new);
        if shared {
            self.inherited.insert((self.group_set, row), found.clone());
        }
        found
    }

    fn found(&self, row: &Setting) -> Option<&Found> {
        self.own.get(row).map(Rc::as_ref).or_else(|| self.cluster.get(row)?.as_ref())
    }

    /// What the inventory sets, in normal form; `None` also where that was refused.
    pub fn get(&mut self, row: &'static Setting) -> Option<Value> {
        self.find(row)?.value.clone()
    }

    /// For a list or a map whose parts are to be blamed each at its own line.
    pub fn located(&mut self, row: &'static Setting) -> Option<Located> {
        let found = self.find(row)?;
        let mut located = found.located.clone()?;
        located.value = found.value.clone()?;
        Some(located)
    }

    /// Whether it is set, to anything.
    pub fn has(&mut self, row: &'static Setting) -> bool {
        self.find(row).is_some()
    }

    /// The spelling in which it is set.
    pub fn spelling(&mut self, row: &'static Setting) -> &'static str {
        self.find(row).map_or(row.name, |found| found.spelling)
    }

    /// Without the table's default.
    pub fn opt<T: FromStr>(&mut self, row: &'static Setting) -> Option<T> {
        match self.find(row)?.value.as_ref()? {
            Value::String(text) => text.parse().ok(),
            other => scalar(other)?.parse().ok(),
        }
    }

    /// With the table's default.
    pub fn value<T: FromStr + Default>(&mut self, row: &'static Setting) -> T {
        self.opt(row).or_else(|| default(row)).unwrap_or_default()
    }

    pub fn text(&mut self, row: &'static Setting) -> String {
        self.value(row)
    }

    pub fn flag(&mut self, row: &'static Setting) -> bool {
        self.value(row)
    }

    pub fn version(&mut self, row: &'static Setting) -> Version {
        self.opt(row).or_else(|| default(row)).unwrap_or_else(|| Version::new(0, 0, 0))
    }

    pub fn secret(&mut self, row: &'static Setting) -> Option<Secret> {
        self.opt::<String>(row).map(Secret::new)
    }

    pub fn list(&mut self, row: &'static Setting) -> Vec<String> {
        self.shaped(row).unwrap_or_default()
    }

    pub fn map(&mut self, row: &'static Setting) -> Map<String, Value> {
        match self.get(row) {
            Some(Value::Object(map)) => map,
            _ => Map::new(),
        }
    }

    pub fn shaped<T: DeserializeOwned>(&mut self, row: &'static Setting) -> Option<T> {
        let error = match serde_json::from_value(self.get(row)?) {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let why = if row.secret { String::new() } else { format!(": {error}") };
        self.invalid(row, format!("has the wrong shape{why}"), row.help);
        None
    }

    /// A map of digests that lacks one architecture is no fault, so only a failure for all is reported.
    pub fn per_arch(&mut self, row: &'static Setting) -> Vec<(Arch, String)> {
        if !self.defined.contains(row) {
            return Vec::new();
        }
        let mut values = Vec::new();
        let mut faults = Vec::new();
        for arch in Arch::ALL {
            let jinja = jinja::with_defaults(self.inventory, &self.kubernetes, arch);
            let mut findings = Vec::new();
            let found = lookup::for_cluster(&jinja, &self.members, row, &mut findings);
            let value = found.as_ref().and_then(|found| scalar(found.value.as_ref()?));
            if value.is_some() { &mut self.findings } else { &mut faults }.extend(findings);
            values.extend(value.map(|value| (arch, value)));
            self.cluster.insert(row, found);
        }
        if values.is_empty() {
            self.findings.extend(faults.into_iter().take(1));
        }
        values
    }

    /// Checks one piece of a setting's value.
    pub fn part(&mut self, row: &'static Setting, kind: Kind, text: &str) -> Option<String> {
        match kind.accept(&text.into()) {
            Ok(value) => scalar(&value),
            Err(fault) => {
                let why = format!("has {text:?}, which {}", fault.why);
                self.refuse(row, fault.id, why, &format!("make it {}", kind.describe()));
                None
            }
        }
    }

    /// An error whose message is the setting's name and `why`, at the item that `why` quotes.
    pub fn finding(&mut self, row: &'static Setting, id: &str, why: impl AsRef<str>) -> Finding {
        let why = why.as_ref();
        let place = self.find(row).and_then(|found| found.place_of_quoted(why));
        let hosts = self.host.filter(|_| self.own.contains_key(row));
        Finding::error(id, format!("{} {}", self.spelling(row), mask_quoted(why)))
            .at(place)
            .setting(row)
            .hosts(hosts)
    }

    pub fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    pub fn refuse(&mut self, row: &'static Setting, id: &str, why: impl AsRef<str>, fix: &str) {
        let finding = self.finding(row, id, why).fix(fix);
        self.refused.insert(row);
        self.report(finding);
    }

    pub fn invalid(&mut self, row: &'static Setting, why: impl AsRef<str>, fix: &str) {
        self.refuse(row, "value-invalid", why, fix);
    }
}

fn default<T: FromStr>(row: &Setting) -> Option<T> {
    row.default.parse().ok()
}
