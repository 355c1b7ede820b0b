//! The JSON of `ansible-inventory --list`.

use std::collections::BTreeMap;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::hierarchy;
use super::model::{ALL, Host, Inventory, Model, Origin};
use super::node::{Kind, Node};

/// Ansible's own variables, which it leaves out even where an inventory sets them.
const INTERNAL: &str = "ansible_async_path ansible_collection_name ansible_config_file ansible_dependent_role_names \
    ansible_diff_mode ansible_facts ansible_forks ansible_inventory_sources ansible_limit ansible_play_batch \
    ansible_play_hosts ansible_play_hosts_all ansible_play_role_names ansible_playbook_python ansible_role_name \
    ansible_role_names ansible_run_tags ansible_skip_tags ansible_verbosity ansible_version group_names groups \
    hostvars inventory_dir inventory_file inventory_hostname inventory_hostname_short play_hosts playbook_dir \
    role_name role_names role_path role_uuid";

impl Inventory {
    /// Serialises to what `ansible-inventory --list` prints, one host at a time and with sorted keys.
    /// Templates stay as text and inline vaults as ciphertext, but whole-file vaults are in the clear.
    pub fn list_json(&self) -> impl Serialize {
        let model = &*self.model;
        let mut top = BTreeMap::new();
        for (id, (name, group)) in model.groups.iter().enumerate() {
            let hosts = group.hosts.keys().filter(|_| id != ALL).map(|id| &**model.host_name(*id)).collect();
            let children = group.children.keys().map(|id| &**model.group_name(*id)).collect();
            let mut lists: BTreeMap<&str, Vec<&str>> = [("children", children), ("hosts", hosts)].into();
            lists.retain(|_, names| !names.is_empty());
            if !lists.is_empty() {
                top.insert(&**name, Section::Group(lists));
            }
        }
        top.insert("_meta", Section::Meta { hostvars: HostVars(model), profile: "inventory_legacy" });
        top
    }
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Section<'a> {
    Group(BTreeMap<&'a str, Vec<&'a str>>),
    Meta { hostvars: HostVars<'a>, profile: &'static str },
}

struct HostVars<'a>(&'a Model);

impl Serialize for HostVars<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let model = self.0;
        let internal: Vec<&str> =
            INTERNAL.split(' ').filter(|name| model.names.contains_key(*name)).collect();
        let hosts: BTreeMap<&str, &Host> = model.hosts.iter().map(|(name, host)| (&**name, host)).collect();
        let mut map = serializer.serialize_map(None)?;
        for (name, host) in hosts {
            let inherited = hierarchy::layers(model, &model.lineages[host.lineage].written);
            let extra = model.extra.iter().filter(|layer| layer.origin == Origin::Extra);
            let mut vars = BTreeMap::new();
            for layer in inherited.iter().map(|(_, layer)| layer).chain(&host.layers).chain(extra) {
                vars.extend(layer.vars.iter().map(|(name, entry)| (&**name, Listed(&entry.node))));
            }
            vars.retain(|name, _| !internal.contains(name));
            if !vars.is_empty() {
                map.serialize_entry(name, &vars)?;
            }
        }
        map.end()
    }
}

struct Listed<'a>(&'a Node);

impl Serialize for Listed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0.kind {
            Kind::Null => serializer.serialize_unit(),
            Kind::Bool(value) => value.serialize(serializer),
            Kind::Number(number, _) => number.serialize(serializer),
            Kind::Text(text) => text.serialize(serializer),
            Kind::Verbatim(text) => serializer.collect_map([("__ansible_unsafe", text)]),
            Kind::Vault(text) => serializer.collect_map([("__ansible_vault", text)]),
            Kind::List(items) => serializer.collect_seq(items.iter().map(Listed)),
            Kind::Map(map) => {
                let sorted: BTreeMap<_, _> =
                    map.iter().map(|(key, entry)| (key, Listed(&entry.node))).collect();
                sorted.serialize(serializer)
            }
        }
    }
}
