//! Spec in, files out.

pub mod addons;
pub mod etcd;
pub mod kube_vip;
