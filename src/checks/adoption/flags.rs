//! The flags of a component of which every host runs the same.

use std::collections::{BTreeMap, BTreeSet};

use super::{Comparison, Member, leaves};
use crate::spec::{Feed, Setting};
use crate::text;

pub type Flags = BTreeMap<String, String>;

pub struct Component {
    pub name: &'static str,
    pub extra_flags: &'static Setting,
    pub feed: Option<Feed>,
    /// Flags on which Keelwright itself relies, so that no other value can be kept.
    pub fixed: &'static [&'static str],
}

/// One host's flags.
pub struct Sides<'a> {
    pub member: Member<'a>,
    pub running: Flags,
    pub ours: Flags,
}

impl Sides<'_> {
    /// Takes a flag out of the comparison. True if we would give it another value.
    pub fn set_aside(&mut self, flag: &str) -> bool {
        let items = |value: &String| value.split(',').map(str::to_owned).collect::<BTreeSet<String>>();
        let (running, ours) = (self.running.remove(flag), self.ours.remove(flag));
        running.is_some() && running.as_ref().map(items) != ours.as_ref().map(items)
    }

    fn lost(&self, flag: &str) -> Option<&String> {
        let is_kept = |value: &String| {
            self.ours
                .get(flag)
                .is_some_and(|ours| leaves::are_same(&ours.as_str().into(), &value.as_str().into()))
        };
        self.running.get(flag).filter(|value| !is_kept(value))
    }
}

pub fn compare(c: &mut Comparison, component: &Component, hosts: &[Sides]) {
    let name = component.name;
    let lost: BTreeSet<&String> =
        hosts.iter().flat_map(|host| host.running.keys().filter(|flag| host.lost(flag).is_some())).collect();
    let mut kept = Flags::new();
    for flag in lost {
        let holders = || hosts.iter().filter(|host| host.lost(flag).is_some());
        let (names, values) =
            (holders().map(|it| it.member.name), hosts.iter().map(|it| it.running.get(flag)));
        if component.fixed.contains(&flag.as_str()) {
            let ours = holders().find_map(|host| host.ours.get(flag)).map_or("none", String::as_str);
            let why = format!("{name} has a --{flag} that Keelwright cannot work with");
            c.refuse(
                names,
                why,
                &format!("with the tool that built the cluster, give it Keelwright's value: {ours}"),
            );
        } else if holders().any(|host| host.member.is_named_in(&host.running[flag])) {
            let why =
                format!("{name}'s --{flag} names the host itself, and one value has to serve every host");
            c.refuse(names, why, "give it a value without the host's address or name, such as 0.0.0.0");
        } else if let [Some(value)] = Vec::from_iter(BTreeSet::from_iter(values))[..] {
            kept.insert(flag.clone(), value.clone());
        } else {
            let why =
                format!("{name}'s --{flag} differs from host to host, and one value has to serve them all");
            c.refuse(names, why, "give all of them the same value, or take the flag away");
        }
    }
    c.offer_for_all(component.extra_flags, component.feed, leaves::of_flags(&kept));
    for Sides { member, running, ours } in hosts {
        let gained: Vec<String> =
            ours.keys().filter(|it| !running.contains_key(*it)).map(|it| format!("--{it}")).collect();
        if !gained.is_empty() {
            c.name_change([member.name], format!("{name} gains {}", text::all(gained)));
        }
    }
}
