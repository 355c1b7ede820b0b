//! The static pods' manifests and the kubeconfigs of a host.

use base64::Engine;
use serde_json::Value;

use super::Flags;
use crate::text;

#[derive(Clone, Debug)]
pub struct Manifest {
    pub path: String,
    /// Or why kubelet cannot use the file.
    pub pod: Result<Value, String>,
}

impl Manifest {
    pub fn parse(path: &str, text: &str) -> Self {
        // The parser's words may quote the file, which can hold a password.
        let pod = match serde_yaml::Deserializer::from_str(text).next().map(serde::Deserialize::deserialize) {
            Some(Ok::<Value, _>(pod)) if pod["kind"] == "Pod" && pod["spec"]["containers"][0].is_object() => {
                Ok(pod)
            }
            Some(Err(error)) => Err(match error.location() {
                Some(place) => format!("is not valid YAML at line {}", place.line()),
                None => "is not valid YAML".to_owned(),
            }),
            _ => Err("does not define a pod with a container".to_owned()),
        };
        Self { path: text::inert(path), pod }
    }

    fn text(&self, pointer: &str) -> Option<&str> {
        self.pod.as_ref().ok()?.pointer(pointer)?.as_str()
    }

    /// The pod's, without the node's name that kubelet appends; or else the file's.
    pub fn name(&self) -> &str {
        let file = self.path.rsplit('/').next().and_then(|file| file.split('.').next());
        self.text("/metadata/name").or(file).unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace").unwrap_or("default")
    }

    pub fn image(&self) -> Option<&str> {
        self.text("/spec/containers/0/image")
    }

    fn list(&self, pointer: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.pod.as_ref().ok().and_then(|pod| pod.pointer(pointer)?.as_array()).into_iter().flatten()
    }

    pub fn flags(&self) -> Flags {
        let words = self.list("/spec/containers/0/command").chain(self.list("/spec/containers/0/args"));
        super::system::flags(words.filter_map(Value::as_str))
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.list("/spec/containers/0/env").find(|variable| variable["name"] == name)?["value"].as_str()
    }

    pub fn read_only_host_paths(&self) -> impl Iterator<Item = String> {
        let mounts = self.list("/spec/containers/0/volumeMounts").filter(|mount| mount["readOnly"] == true);
        mounts.filter_map(|mount| self.host_path(mount["mountPath"].as_str()?))
    }

    /// Where on the host a path inside the container is.
    pub fn host_path(&self, inside: &str) -> Option<String> {
        let mounts = self.list("/spec/containers/0/volumeMounts").filter_map(|mount| {
            let rest = inside.strip_prefix(mount["mountPath"].as_str()?.trim_end_matches('/'))?;
            (rest.is_empty() || rest.starts_with('/')).then_some((rest, &mount["name"]))
        });
        let (rest, name) = mounts.min_by_key(|(rest, _)| rest.len())?;
        let volume = self.list("/spec/volumes").find(|volume| volume["name"] == *name)?;
        Some(format!("{}{rest}", volume["hostPath"]["path"].as_str()?.trim_end_matches('/')))
    }
}

/// Without its key, which stays on the host.
#[derive(Clone, Debug, Default)]
pub struct Kubeconfig {
    pub server: Option<(String, u16)>,
    pub ca_pem: Option<String>,
    pub certificate_pem: Option<String>,
    pub certificate_file: Option<String>,
}

impl Kubeconfig {
    pub(super) fn parse(text: &str) -> Self {
        let field = |name: &str| {
            let value = text.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(':'))?;
            Some(text::inert(value.trim().trim_matches(['"', '\''])))
        };
        let decoded = |name| {
            String::from_utf8(base64::engine::general_purpose::STANDARD.decode(field(name)?).ok()?).ok()
        };
        Self {
            server: field("server").and_then(|url| super::host_and_port(&url)),
            ca_pem: decoded("certificate-authority-data"),
            certificate_pem: decoded("client-certificate-data"),
            certificate_file: field("client-certificate"),
        }
    }
}
