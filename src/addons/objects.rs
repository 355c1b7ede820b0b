//! A list of Kubernetes objects, and the changes that every add-on needs.
//!
//! Objects stay untyped, as a typed round trip would drop any field newer than our types.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::artifacts::sha256_hex;
use crate::spec::{Part, Supply};

/// Marks an object as part of an add-on that we installed.
pub const PART_LABEL: &str = "keelwright/addon";
/// On an add-on's pod, the name of its DaemonSet or Deployment.
pub const WORKLOAD_LABEL: &str = "keelwright/workload";
/// The digest of an object as we applied it, by which the next run knows that it would send the same.
/// On a pod it is that of its template, and tells a new pod from one that is being replaced.
pub const DIGEST_ANNOTATION: &str = "keelwright/digest";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("its manifest is not valid: {0}")]
    Malformed(String),
    #[error("its manifest has no {0}")]
    Lacks(String),
    #[error("Keelwright cannot install it {0}")]
    Unsupported(&'static str),
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// What names one object in a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub kind: String,
    /// Empty for an object of the whole cluster.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let metadata = &object["metadata"];
        Self {
            kind: text(&object["kind"]),
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"]),
        }
    }

    pub fn is_workload(&self) -> bool {
        ["DaemonSet", "Deployment"].contains(&self.kind.as_str())
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// May hold Secrets.
#[derive(Clone, Default)]
pub struct Objects(pub Vec<Value>);

impl Objects {
    pub(super) fn parse(manifest: &str) -> Result<Self, Error> {
        let mut objects = Vec::new();
        for document in serde_yaml::Deserializer::from_str(manifest) {
            match Value::deserialize(document).map_err(|error| Error::Malformed(error.to_string()))? {
                Value::Null => {}
                object if object["kind"].is_string() && object["metadata"]["name"].is_string() => {
                    objects.push(object)
                }
                _ => {
                    return Err(Error::Malformed(format!("document {} is not an object", objects.len() + 1)));
                }
            }
        }
        Ok(Self(objects))
    }

    pub(super) fn push(&mut self, object: impl Serialize) -> Result<(), Error> {
        self.0.push(serde_json::to_value(object)?);
        Ok(())
    }

    pub(super) fn find(&mut self, kind: &str, name: &str) -> Result<&mut Value, Error> {
        let found =
            self.0.iter_mut().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
        found.ok_or_else(|| Error::Lacks(format!("{kind} {name}")))
    }

    pub(super) fn pod(&mut self, kind: &str, name: &str) -> Result<PodTemplate<'_>, Error> {
        let template =
            self.find(kind, name)?.pointer_mut("/spec/template").filter(|pod| pod["spec"].is_object());
        template.map(PodTemplate).ok_or_else(|| Error::Lacks(format!("pod template in {kind} {name}")))
    }

    fn containers(&mut self) -> impl Iterator<Item = &mut Value> {
        let pods =
            self.0.iter_mut().filter_map(|object| object.pointer_mut("/spec/template/spec")?.as_object_mut());
        pods.flatten()
            .filter(|(field, _)| ["containers", "initContainers"].contains(&field.as_str()))
            .filter_map(|(_, containers)| containers.as_array_mut())
            .flatten()
    }

    pub(super) fn redirect_images(&mut self, supply: &Supply) {
        for container in self.containers() {
            if let Some(image) = container["image"].as_str() {
                container["image"] = supply.redirect(image).into();
                // Tags are pinned, and a node must be able to restart the pod without its registry.
                container["imagePullPolicy"] = "IfNotPresent".into();
            }
        }
    }

    pub fn images(&self) -> Vec<String> {
        let mut copy = self.clone();
        let images = copy.containers().filter_map(|container| container["image"].as_str().map(str::to_owned));
        images.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    pub(super) fn stamp(&mut self, part: Part) {
        for object in &mut self.0 {
            let key = Key::of(object);
            if key.is_workload() {
                let template = &mut object["spec"]["template"];
                template["metadata"]["annotations"][DIGEST_ANNOTATION] =
                    sha256_hex(template.to_string().as_bytes()).into();
                template["metadata"]["labels"][WORKLOAD_LABEL] = key.name.into();
            }
            let digest = sha256_hex(object.to_string().as_bytes());
            object["metadata"]["labels"][PART_LABEL] = part.name().into();
            object["metadata"]["annotations"][DIGEST_ANNOTATION] = digest.into();
        }
    }
}

pub(super) struct PodTemplate<'a>(&'a mut Value);

impl<'a> PodTemplate<'a> {
    pub fn container(self, name: &str) -> Result<Container<'a>, Error> {
        let containers = self.0["spec"]["containers"].as_array_mut().into_iter().flatten();
        let found = containers.into_iter().find(|container| container["name"] == name);
        found.map(Container).ok_or_else(|| Error::Lacks(format!("container {name}")))
    }

    /// Tolerates the taint of that key, or every taint.
    pub fn tolerate(self, key: Option<&str>) -> Self {
        let mut toleration = json!({"operator": "Exists"});
        if let Some(key) = key {
            toleration["key"] = key.into();
        }
        append(&mut self.0["spec"]["tolerations"], toleration);
        self
    }

    /// Every worker may be tainted, or have yet to join.
    pub fn tolerate_control_planes(self) -> Self {
        self.tolerate(Some("node-role.kubernetes.io/control-plane"))
    }

    pub fn select_nodes(self, labels: &Map<String, Value>) -> Self {
        for (key, value) in labels {
            self.0["spec"]["nodeSelector"][key] = value.clone();
        }
        self
    }

    /// Restarts the pods when `configuration` changes, as they read it only when they start.
    pub fn restart_with(self, configuration: &Value) -> Self {
        let digest = sha256_hex(configuration.to_string().as_bytes());
        self.0["metadata"]["annotations"]["keelwright/configuration"] = digest.into();
        self
    }
}

pub(super) struct Container<'a>(&'a mut Value);

impl Container<'_> {
    pub fn set_image(&mut self, image: String) {
        self.0["image"] = image.into();
    }

    pub fn add_arg(&mut self, arg: impl Into<String>) {
        append(&mut self.0["args"], arg.into().into());
    }

    /// In the place of any earlier `--name=`.
    pub fn set_flag(&mut self, name: &str, value: &str) {
        let start = format!("--{name}=");
        if let Some(args) = self.0["args"].as_array_mut() {
            args.retain(|arg| !arg.as_str().is_some_and(|arg| arg.starts_with(&start)));
        }
        self.add_arg(start + &literal(value));
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.put_env(json!({"name": name, "value": literal(value)}));
    }

    pub fn set_env_from_field(&mut self, name: &str, path: &str) {
        self.put_env(json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}));
    }

    fn put_env(&mut self, variable: Value) {
        let env = &mut self.0["env"];
        match env.as_array_mut().into_iter().flatten().find(|old| old["name"] == variable["name"]) {
            Some(old) => *old = variable,
            None => append(env, variable),
        }
    }
}

/// Keeps kubelet from expanding `$(NAME)` in the operator's text.
pub(super) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn append(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        absent => *absent = Value::Array(vec![item]),
    }
}
