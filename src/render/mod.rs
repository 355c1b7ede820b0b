//! Spec in, files out.

pub mod addons;
pub mod etcd;
pub mod kube_vip;

pub mod api_server;
pub mod balancer;
pub mod containerd;
mod file;
pub mod kubeadm;
pub mod kubelet;
pub mod system;

pub use file::File;

use base64::Engine;
use serde_json::Value;

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

/// Lays `over` on `base`: maps merge, and anything else replaces.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}
