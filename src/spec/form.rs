//! A setting as a form shows it, and the edit that typed text stands for.

use serde_json::{Map, Value};

use super::kind::{is_blank, scalar};
use super::read::split;
use super::{Arch, EtcdMode, Kind, ServiceLb, Setting, Spec, Step, jinja, setting, settings};
use crate::edit::{Edit, Scope};
use crate::finding::Place;
use crate::inventory::{Definition, Inventory, is_template};

#[derive(Clone, Debug)]
pub struct Field {
    pub setting: &'static Setting,
    /// The spelling that this inventory uses, or would.
    pub name: &'static str,
    /// As it would be typed; `None` where it is not set. A template that fails is its own text.
    pub value: Option<String>,
    /// What holds where it is not set, as it would be typed; empty if only `setting.derived` can say.
    pub default: String,
    pub place: Option<Place>,
    /// It comes from a template, which an edit replaces.
    pub templated: bool,
    /// `value` must be masked.
    pub secret: bool,
    /// It comes from a vault, which an edit would leave in clear.
    pub encrypted: bool,
    /// Whose variable an edit sets, and whose it is now.
    scope: Scope,
    defined_for: Scope,
    /// The whole variable, as written.
    raw: Option<Value>,
}

/// The fields of a step that mean something for this cluster, for one host or for all.
pub fn fields(inventory: &Inventory, spec: &Spec, step: Step, host: Option<&str>) -> Vec<Field> {
    let rows = settings().filter(|row| row.step == Some(step) && (row.applies)(spec));
    rows.map(|row| Field::new(inventory, spec, row, host)).collect()
}

impl Field {
    /// `host` counts only for a setting that hosts have each for themselves.
    pub fn new(inventory: &Inventory, spec: &Spec, row: &'static Setting, host: Option<&str>) -> Self {
        let host = host.filter(|_| row.per_host);
        let mut field = Self {
            setting: row,
            name: row.viya.filter(|_| spec.viya).unwrap_or(row.name),
            value: None,
            default: default(spec, row, host),
            place: None,
            templated: false,
            secret: row.secret,
            encrypted: false,
            scope: host.map_or(Scope::Cluster, |host| Scope::Host(host.to_owned())),
            defined_for: Scope::Cluster,
            raw: None,
        };
        let defined =
            row.spellings().find_map(|name| Some((name, definition(inventory, spec, split(name).0, host)?)));
        let Some((name, (holder, definition))) = defined else { return field };
        let (variable, key) = split(name);
        field.name = name;
        field.defined_for = definition.scope.clone();
        field.encrypted = definition.is_encrypted();
        field.secret |= field.encrypted;
        field.templated = definition.is_templated();
        field.place = definition.place.clone();
        field.raw = Some(definition.raw());
        let templates =
            field.templated.then(|| jinja::with_defaults(inventory, &spec.version, Arch::default()));
        let inventory = templates.as_ref().unwrap_or(inventory);
        let evaluated =
            holder.map_or_else(|| inventory.var_of_all(variable), |host| inventory.var(host, variable));
        let value = match evaluated.and_then(Result::ok) {
            Some(located) => {
                field.encrypted |= located.secret;
                field.secret |= located.secret;
                let part = key.map_or(Some(located.clone()), |key| located.get(key));
                field.place = part.as_ref().and_then(|part| part.place.clone());
                part.map(|part| part.text().map_or(part.value, Value::from))
            }
            None => field.raw.as_ref().and_then(|raw| key.map_or(Some(raw), |key| raw.get(key))).cloned(),
        };
        field.value = value.filter(|value| !is_blank(value)).map(|value| show(row, &value));
        field
    }

    /// A list or a map as it is written, with any templates inside it.
    pub fn structure(&self) -> Option<Value> {
        let as_data = |value: &Value| Kind::Data.accept(value).ok();
        let written = self.raw.as_ref().filter(|raw| raw.is_array() || raw.is_object() || !self.templated);
        written.and_then(as_data).or_else(|| as_data(&self.value.as_deref()?.into()))
    }

    /// The value, else the default.
    pub fn effective(&self) -> &str {
        self.value.as_deref().unwrap_or(&self.default)
    }

    /// The edit that `typed` stands for, or why it cannot be the value. Nothing typed unsets it.
    pub fn parse(&self, typed: &str) -> Result<Edit, String> {
        let typed = if self.setting.secret { typed } else { typed.trim() };
        if typed.is_empty() {
            return Ok(self.unset());
        }
        let refuse = |why: &str| format!("this {why}");
        if is_template(typed) {
            return Err(refuse("would be read as a template: write it in the file itself"));
        }
        let value = match self.setting {
            row if row == setting::NODE_LABELS && !typed.starts_with('{') => {
                labels(typed).ok_or_else(|| refuse("is not key=value"))?
            }
            row if row == setting::NODE_TAINTS && !typed.starts_with('{') => {
                Kind::List.accept(&typed.into()).map_err(|fault| refuse(&fault.why))?
            }
            row if row == setting::KUBERNETES_LOADBALANCER_ADDRESSES => pool_items(typed),
            row => row.accept(&typed.into()).map_err(|fault| refuse(&fault.why))?,
        };
        Ok(self.set(value))
    }

    pub fn set(&self, value: impl Into<Value>) -> Edit {
        let (variable, key) = split(self.name);
        let mut value = value.into();
        // Kubespray releases differ on whether they want a `v`, so the habit of the file is kept.
        if let (Kind::Version | Kind::KubeVersion, Some(old), Some(new)) =
            (self.setting.kind, &self.value, value.as_str())
            && old.starts_with('v')
            && !new.starts_with('v')
        {
            value = format!("v{new}").into();
        }
        if let Some(key) = key {
            let mut map = self.siblings();
            map.insert(key.to_owned(), value);
            value = map.into();
        }
        Edit::SetVar { scope: self.scope.clone(), name: variable.to_owned(), value }
    }

    pub fn unset(&self) -> Edit {
        let (variable, key) = split(self.name);
        let (scope, name) = (self.scope.clone(), variable.to_owned());
        let mut rest = key.map(|_| self.siblings()).unwrap_or_default();
        rest.retain(|other, _| Some(other.as_str()) != key);
        if rest.is_empty() {
            Edit::UnsetVar { scope, name }
        } else {
            Edit::SetVar { scope, name, value: rest.into() }
        }
    }

    /// Replaces a piece of text wherever it is written in the value; `None` if it is nowhere.
    pub fn replace(&self, old: &str, new: &str) -> Option<Edit> {
        fn replace(value: &mut Value, old: &str, new: &str) {
            match value {
                Value::String(text) => *text = text.replace(old, new),
                Value::Array(items) => items.iter_mut().for_each(|item| replace(item, old, new)),
                Value::Object(map) => map.values_mut().for_each(|item| replace(item, old, new)),
                _ => {}
            }
        }
        let mut value = self.raw.clone().filter(|_| !self.secret)?;
        replace(&mut value, old, new);
        let (scope, name) = (self.defined_for.clone(), split(self.name).0.to_owned());
        (Some(&value) != self.raw.as_ref()).then_some(Edit::SetVar { scope, name, value })
    }

    fn siblings(&self) -> Map<String, Value> {
        match self.raw.as_ref().map(|raw| Kind::Map.accept(raw)) {
            Some(Ok(Value::Object(map))) => map,
            _ => Map::new(),
        }
    }
}

/// The definition that decides, and a host for which it does.
fn definition<'a>(
    inventory: &'a Inventory,
    spec: &'a Spec,
    variable: &str,
    host: Option<&'a str>,
) -> Option<(Option<&'a str>, Definition<'a>)> {
    if !inventory.is_defined(variable) {
        return None;
    }
    let of = |host: &'a str| Some((Some(host), inventory.definition(host, variable)?));
    match host {
        Some(host) => of(host),
        None if spec.hosts.is_empty() => {
            let of_all = |found: &Definition| {
                matches!(&found.scope, Scope::Cluster) || found.scope == Scope::Group("all".into())
            };
            inventory
                .definitions()
                .filter(|found| found.name == variable && of_all(found))
                .last()
                .map(|found| (None, found))
        }
        None => spec.control_planes().chain(&spec.hosts).find_map(|host| of(&host.name)),
    }
}

fn default(spec: &Spec, row: &Setting, host: Option<&str>) -> String {
    let address = || spec.endpoint.address.map(|address| address.to_string()).unwrap_or_default();
    match (spec.pod_network.calico(), &spec.service_lb) {
        _ if row == setting::ANSIBLE_HOST => host.unwrap_or_default().to_owned(),
        _ if spec.is_set(row) && row.default.is_empty() => String::new(),
        _ if row == setting::KEELWRIGHT_ENDPOINT_MODE => spec.endpoint.mode.word().to_owned(),
        _ if row == setting::KUBE_VIP_ADDRESS || row == setting::LOADBALANCER_ADDRESS => address(),
        _ if row == setting::LOADBALANCER_PORT => spec.endpoint.port.to_string(),
        _ if row == setting::KEELWRIGHT_FILE_MIRROR && spec.is_set(setting::DL_K8S_IO_URL) => {
            "(see dl_k8s_io_url)".to_owned()
        }
        _ if row == setting::KEELWRIGHT_REGISTRY_MIRROR && !spec.runtime.registries.is_empty() => {
            "(set by registry)".to_owned()
        }
        _ if row == setting::DNS_DOMAIN => spec.network.dns_domain.clone(),
        _ if row == setting::ETCD_DEPLOYMENT_TYPE => {
            if spec.etcd.mode == EtcdMode::Stacked { "kubeadm" } else { "host" }.to_owned()
        }
        (Some(calico), _) if row == setting::CALICO_VXLAN_MODE => {
            if calico.vxlan { calico.encapsulation.as_str() } else { "Never" }.to_owned()
        }
        (_, provider) if row == setting::KUBERNETES_LOADBALANCER => match provider {
            ServiceLb::None => "none",
            ServiceLb::KubeVip(_) => "kube_vip",
            ServiceLb::MetalLb(_) => "metallb",
        }
        .to_owned(),
        _ => row.default.to_owned(),
    }
}

/// On one line, so that `parse` reads it back.
fn show(row: &Setting, value: &Value) -> String {
    let normal = matches!(row.kind, Kind::Bool | Kind::Choice(_) | Kind::List)
        .then(|| row.accept(value).ok())
        .flatten();
    let value = normal.as_ref().unwrap_or(value);
    let pieces: Option<Vec<String>> = match value {
        Value::Array(items) => items.iter().map(scalar).collect(),
        Value::Object(map) if row == setting::NODE_LABELS => {
            map.iter().map(|(key, value)| Some(format!("{key}={}", scalar(value)?))).collect()
        }
        _ => scalar(value).map(|text| vec![text]),
    };
    pieces.map_or_else(|| value.to_string(), |pieces| pieces.join(", "))
}

fn labels(typed: &str) -> Option<Value> {
    let pairs = typed.split([',', ' ']).filter(|pair| !pair.is_empty());
    pairs.map(|pair| pair.split_once('=').map(|(key, value)| (key.to_owned(), Value::from(value)))).collect()
}

/// A comma without a blank stays inside an item, as in viya's `cidr-global: a/28,b/28`.
fn pool_items(typed: &str) -> Value {
    typed.split(", ").map(|item| item.trim().trim_end_matches(',')).filter(|item| !item.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::inventory::Workspace;
    use crate::spec::{Overrides, read};

    const VARS: &str = "group_vars/all.yml";

    fn open(group: &str, vars: &str) -> Workspace {
        Workspace::from_texts(&[("hosts.ini", &format!("[{group}]\ncp1\n")), (VARS, vars)])
    }

    fn get(files: &Workspace, name: &str, host: Option<&str>) -> Field {
        let inventory = files.inventory().unwrap();
        Field::new(
            &inventory,
            &read(&inventory, &Overrides::default()).0,
            setting::named(name).unwrap(),
            host,
        )
    }

    fn typed(mut files: Workspace, name: &str, text: &str) -> String {
        files.apply(&[get(&files, name, None).parse(text).unwrap()]).unwrap();
        files.text(Path::new(VARS)).unwrap().to_owned()
    }

    #[test]
    fn typed_text_is_written_in_the_inventorys_own_spelling() {
        let old = open("kube-master", "kube_version: v1.33.4\n");
        assert_eq!(typed(old, "kube_version", "1.34.3"), "kube_version: v1.34.3\n");
        assert_eq!(
            get(&open("k8s_control_plane", ""), "kube_pods_subnet", None).name,
            "kubernetes_pod_subnet"
        );
    }

    #[test]
    fn a_key_of_a_map_is_edited_without_its_neighbours() {
        let vars = "loadbalancer_apiserver:\n  address: '{{ vip }}'\n  port: 1\nvip: 192.0.2.9\n";
        let files = open("kube_control_plane", vars);
        let address = get(&files, "loadbalancer_apiserver.address", None);
        assert_eq!((address.effective(), address.place.as_ref().unwrap().line), ("192.0.2.9", 2));
        assert_eq!(typed(files, "loadbalancer_apiserver.port", "443"), vars.replace("port: 1", "port: 443"));
    }

    #[test]
    fn what_is_typed_is_shown_again_and_nothing_typed_unsets() {
        for (name, text) in [
            ("node_labels", "a=b, example.com/c=d"),
            ("node_taints", "a=b:NoSchedule, c:NoExecute"),
            (
                "kubernetes_loadbalancer_addresses",
                "cidr-a: 192.0.2.8/30,192.0.2.16/30, 192.0.2.40-192.0.2.41",
            ),
            ("upstream_dns_servers", "192.0.2.53, 192.0.2.54"),
            ("loadbalancer_apiserver.port", "443"),
        ] {
            let mut files = open("kube_control_plane", "");
            for (text, shown) in [(text, Some(text)), ("", None)] {
                files.apply(&[get(&files, name, Some("cp1")).parse(text).unwrap()]).unwrap();
                assert_eq!(get(&files, name, Some("cp1")).value.as_deref(), shown);
            }
        }
    }

    #[test]
    fn text_of_the_wrong_type_is_refused_and_derived_defaults_are_shown() {
        let files = open("kube_control_plane", "");
        assert_eq!(get(&files, "ansible_port", None).parse("ssh").unwrap_err(), "this is not a port");
        assert_eq!(get(&files, "keelwright_endpoint_mode", None).effective(), "direct");
    }
}
