//! Spec in, files out.

pub mod etcd;
pub mod kube_vip;

pub mod api_server;
pub mod balancer;
pub mod containerd;
pub mod directories;
mod file;
pub mod kernel;
pub mod kubeadm;
pub mod kubelet;
pub mod kubelet_requests;
pub mod security;
pub mod system;

pub use file::File;

use base64::Engine;
use serde_json::{Map, Value};

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

/// Lays `over` on the object `base`.
fn merge(base: &mut Value, over: &Map<String, Value>) {
    if let Value::Object(base) = base {
        crate::spec::merge(base, over.clone());
    }
}
