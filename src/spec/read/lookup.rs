//! Finds a setting under any of its spellings, for one host or for all of them.

use serde_json::Value;

use crate::edit::{Edit, Scope};
use crate::finding::{Finding, Place};
use crate::inventory::{HostSet, Inventory, Located, mask_quoted};
use crate::spec::groups::{Membership, Role};
use crate::spec::kind::{Fault, is_blank};
use crate::spec::{Kind, Setting, names, setting};
use crate::text;

#[derive(Clone)]
pub struct Found {
    pub spelling: &'static str,
    /// In normal form; `None` where it was refused.
    pub value: Option<Value>,
    pub place: Option<Place>,
    pub located: Option<Located>,
}

/// The hosts whose variables decide a cluster-wide setting.
pub struct Members {
    /// Control planes first.
    nodes: HostSet,
    etcd: HostSet,
    control_planes: Vec<String>,
    empty: bool,
}

type Evaluated = Option<Result<Located, Finding>>;

impl Members {
    pub fn new(inventory: &Inventory, membership: &Membership) -> Self {
        let workers = membership.hosts.iter().filter(|(_, roles)| roles.worker && !roles.control_plane);
        let nodes = membership.with(Role::ControlPlane).chain(workers.map(|(host, _)| *host));
        Self {
            nodes: inventory.host_set(nodes),
            etcd: inventory.host_set(membership.with(Role::Etcd)),
            control_planes: membership.with(Role::ControlPlane).map(str::to_owned).collect(),
            empty: membership.hosts.is_empty(),
        }
    }
}

/// A setting's variable, and the key inside it.
pub fn split(name: &'static str) -> (&'static str, Option<&'static str>) {
    name.split_once('.').map_or((name, None), |(variable, key)| (variable, Some(key)))
}

/// Also tells whether the answer is sound and holds for every host in the same groups.
pub fn for_host(
    inventory: &Inventory,
    host: &str,
    row: &'static Setting,
    out: &mut Vec<Finding>,
) -> (Option<Found>, bool) {
    let mut shared = true;
    let found = row.spellings().find_map(|spelling| {
        let (evaluated, of_groups) = inventory.var_of_group_set(host, split(spelling).0);
        shared &= of_groups;
        let (found, fault) = judge(row, spelling, evaluated)?;
        shared &= fault.is_none();
        out.extend(fault.map(|fault| Finding { hosts: vec![host.to_owned()], ..fault }));
        Some(found)
    });
    (found, shared)
}

pub fn for_cluster(
    inventory: &Inventory,
    members: &Members,
    row: &'static Setting,
    out: &mut Vec<Finding>,
) -> Option<Found> {
    let spellings = row.spellings().filter(|spelling| inventory.is_defined(split(spelling).0));
    let mut all = spellings.filter_map(|spelling| across(inventory, members, row, spelling));
    let (winner, findings) = all.next()?;
    out.extend(findings);
    for (loser, _) in all.filter(|(other, _)| winner.value.is_some() && other.value != winner.value) {
        let message =
            format!("{} is ignored, because {} sets the same thing", loser.spelling, winner.spelling);
        let finding = Finding::warning("setting-twice", message).fix(format!("remove {}", loser.spelling));
        let edit = Edit::UnsetVar { scope: loser.scope(), name: loser.spelling.to_owned() };
        out.push(finding.at(loser.place).setting(row).edit(edit));
    }
    Some(winner)
}

fn across(
    inventory: &Inventory,
    members: &Members,
    row: &'static Setting,
    spelling: &'static str,
) -> Option<(Found, Vec<Finding>)> {
    let variable = split(spelling).0;
    if members.empty {
        let (found, fault) = judge(row, spelling, inventory.var_of_all(variable))?;
        return Some((found, fault.into_iter().collect()));
    }
    if let Some(found) = of_each_control_plane(inventory, members, row, spelling) {
        return Some(found);
    }
    // A host that runs etcd alone is outside `k8s_cluster`, and knows little but etcd's settings.
    let of_etcd = row.name.starts_with("etcd_");
    let sets = if of_etcd { [&members.etcd, &members.nodes] } else { [&members.nodes, &members.etcd] };
    sets.into_iter().find_map(|set| {
        let mut winner: Option<(&[String], Found)> = None;
        let mut unset = Vec::new();
        let mut differing: Option<Finding> = None;
        for reading in inventory.var_across(set, variable) {
            match (judge(row, spelling, reading.value), &winner) {
                (None, _) => unset.extend(reading.hosts.first()),
                (Some((found, Some(fault))), _) => return Some((found, vec![fault])),
                (Some((found, None)), None) => winner = Some((reading.hosts, found)),
                (Some((found, None)), Some((hosts, first))) if found.value != first.value => differing
                    .get_or_insert_with(|| differs(row, (&hosts[0], first), (&reading.hosts[0], &found)))
                    .hosts
                    .extend_from_slice(reading.hosts),
                _ => {}
            }
        }
        let (hosts, found) = winner?;
        let left_out = unset.into_iter().find(|host| !of_etcd && members.control_planes.contains(host));
        let partial = left_out.filter(|_| found.value != row.accept(&row.default.into()).ok()).map(|other| {
            let message =
                format!("{spelling} is set for {} and not for {other}, but applies to all", hosts[0]);
            let finding =
                Finding::warning("setting-differs", message).fix("move it to the variables of `all`");
            finding.at(found.place.clone()).setting(row)
        });
        Some((found, differing.or(partial).into_iter().collect()))
    })
}

/// Kubespray evaluates these on each control plane and nowhere else, so one template may give each its own
/// value and fail on a worker. Lists are joined; otherwise the first value counts.
fn of_each_control_plane(
    inventory: &Inventory,
    members: &Members,
    row: &'static Setting,
    spelling: &'static str,
) -> Option<(Found, Vec<Finding>)> {
    if ![setting::SUPPLEMENTARY_ADDRESSES_IN_SSL_KEYS, setting::AUTO_RENEW_CERTIFICATES_SYSTEMD_CALENDAR]
        .contains(&row)
    {
        return None;
    }
    let mut joined: Option<Found> = None;
    for host in &members.control_planes {
        let (found, fault) = judge(row, spelling, inventory.var(host, spelling))?;
        if let Some(fault) = fault {
            return Some((found, vec![fault]));
        }
        let first = joined.get_or_insert_with(|| found.clone());
        if first.place != found.place || !found.located.as_ref().is_some_and(Located::is_templated) {
            return None;
        }
        if let (Some(Value::Array(all)), Some(Value::Array(mut own))) = (&mut first.value, found.value) {
            own.retain(|item| !all.contains(item));
            all.extend(own);
        }
    }
    Some((joined?, Vec::new()))
}

fn differs(row: &'static Setting, (a, first): (&str, &Found), (b, second): (&str, &Found)) -> Finding {
    let shown = |found: &Found| found.value.as_ref().map(|value| found.shown(row, value)).unwrap_or_default();
    let message = format!(
        "{} is one value for the whole cluster, but is {} for {a} and {} for {b}",
        first.spelling,
        shown(first),
        shown(second)
    );
    // The narrower definition is the one that was added by mistake.
    let odd = if matches!(first.scope(), Scope::Host(_)) && !matches!(second.scope(), Scope::Host(_)) {
        first
    } else {
        second
    };
    let finding = Finding::error("setting-differs", message).at(odd.place.clone()).setting(row);
    let finding = finding.fix("set it once, for the group `all`");
    match odd.scope() {
        scope @ Scope::Host(_) if first.place != second.place => {
            finding.edit(Edit::UnsetVar { scope, name: split(odd.spelling).0.to_owned() })
        }
        _ => finding,
    }
}

fn judge(
    row: &'static Setting,
    spelling: &'static str,
    evaluated: Evaluated,
) -> Option<(Found, Option<Finding>)> {
    let refused = |place, located| Found { spelling, value: None, place, located };
    let mut located = match evaluated? {
        Ok(located) => located,
        Err(finding) => return Some((refused(finding.place.clone(), None), Some(finding.setting(row)))),
    };
    if let (variable, Some(key)) = split(spelling)
        && !is_blank(&located.value)
    {
        let Ok(map) = Kind::Map.accept(&located.value) else {
            let finding =
                Finding::error("value-invalid", format!("{variable} is not a map")).at(located.place.clone());
            return Some((
                refused(located.place, None),
                Some(finding.fix("give it `address` and `port`").setting(row)),
            ));
        };
        located.value = map;
        located = located.get(key)?;
    }
    // The one variable for which empty text is a choice.
    if row == setting::KUBELET_STATIC_POD_PATH && located.value == "" {
        located.value = "none".into();
    }
    if is_blank(&located.value) {
        return None;
    }
    let spelt = located.source_text().filter(|_| located.value.is_f64() || row.secret).map(Value::from);
    let accepted = row.accept(spelt.as_ref().unwrap_or(&located.value));
    let mut found = refused(located.place.clone(), Some(located));
    match accepted {
        Ok(value) if is_blank(&value) => None,
        Ok(value) => {
            found.value = Some(value);
            Some((found, None))
        }
        Err(fault) => {
            let finding = found.refusal(row, fault);
            Some((found, Some(finding)))
        }
    }
}

impl Found {
    fn scope(&self) -> Scope {
        self.located.as_ref().map_or(Scope::Cluster, |located| located.scope.clone())
    }

    fn shown(&self, row: &Setting, value: &Value) -> String {
        const LONGEST: usize = 60;
        let text = mask_quoted(&value.to_string());
        if row.secret || self.located.as_ref().is_some_and(|located| located.secret) {
            "a secret".to_owned()
        } else if text.len() > LONGEST && !value.is_string() {
            if value.is_array() { "a list" } else { "a map" }.to_owned()
        } else {
            let text = text::safe(&text);
            text.char_indices()
                .nth(2 * LONGEST)
                .map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
        }
    }

    fn refusal(&self, row: &'static Setting, fault: Fault) -> Finding {
        let value = self.located.as_ref().map_or(&Value::Null, |located| &located.value);
        let (name, shown) = (self.spelling, self.shown(row, value));
        let set =
            |value: &str| Edit::SetVar { scope: self.scope(), name: name.to_owned(), value: value.into() };
        let finding = match (row.kind, fault.id) {
            (Kind::Choice([only]), "value-invalid") => {
                let id = if row == setting::CONTAINER_MANAGER {
                    "runtime-unsupported"
                } else {
                    "access-unsupported"
                };
                let finding = Finding::error(id, format!("{name} is {shown}, but only {only} is supported"));
                finding.fix(format!("set it to {only}")).edit(set(only))
            }
            _ if row == setting::ANSIBLE_CONNECTION => {
                let message = format!("{name} is {shown}, but only ssh and local are supported");
                Finding::error("access-unsupported", message).fix("set it to ssh").edit(set("ssh"))
            }
            _ => {
                let finding = Finding::error(fault.id, format!("{name} is {shown}, which {}", fault.why));
                let choices = row.kind.choices().iter().copied();
                match value.as_str().and_then(|text| names::nearest(text, choices)).filter(|_| !row.secret) {
                    Some(meant) => finding.fix(format!("did you mean {meant}?")).edit(set(meant)),
                    None if row == setting::IP && fault.id == "address-expected" => {
                        finding.fix("put the name in ansible_host, and the host's own address in ip")
                    }
                    None => finding.fix(format!("make it {}", row.kind.describe())),
                }
            }
        };
        finding.at(self.place.clone()).setting(row)
    }

    /// The line of the item that `message` quotes, else that of the setting.
    pub fn place_of_quoted(&self, message: &str) -> Option<Place> {
        fn search(located: &Located, quoted: &str) -> Option<Place> {
            if located.value.as_str().is_some_and(|text| text.contains(quoted)) {
                return located.place.clone();
            }
            let parts =
                located.items().into_iter().chain(located.entries().into_iter().map(|(_, part)| part));
            parts.into_iter().find_map(|part| search(&part, quoted))
        }
        let quoted = message.split('"').nth(1).filter(|quoted| !quoted.is_empty());
        quoted.and_then(|quoted| search(self.located.as_ref()?, quoted)).or_else(|| self.place.clone())
    }
}
