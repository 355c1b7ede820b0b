//! The certificates of etcd as a service, laid out on hosts as Kubespray lays them out.

mod authority;
mod inspect;
mod required;
#[cfg(test)]
mod tests;

pub use authority::{Authority, Pair};
pub use inspect::{
    Flaw, ca_hash, dates, expiries, flaw, is_signed_by, same_certificates, share_a_certificate, signs_one_of,
    summary, validity,
};
pub use required::{Role, Wanted, required};

pub const FOLDER: &str = "/etc/ssl/etcd/ssl";
pub const CA_CERT: &str = "/etc/ssl/etcd/ssl/ca.pem";
pub const CA_KEY: &str = "/etc/ssl/etcd/ssl/ca-key.pem";

/// All API servers share one kubeadm configuration, so each also has its own `node-` pair under these names.
pub const API_SERVER_CA: &str = "/etc/kubernetes/pki/etcd/ca.crt";
pub const API_SERVER_CERT: &str = "/etc/kubernetes/pki/apiserver-etcd-client.crt";
pub const API_SERVER_KEY: &str = "/etc/kubernetes/pki/apiserver-etcd-client.key";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("its certificate cannot be read")]
    UnreadableCertificate,
    #[error("its key cannot be read, or is encrypted")]
    UnreadableKey,
    #[error("its key does not belong to its certificate")]
    WrongKey,
    #[error("its certificate is not allowed to sign others")]
    NotAnAuthority,
    #[error("it expired on {0}")]
    Expired(time::Date),
    #[error("signing failed: {0}")]
    Signing(String),
}

impl From<rcgen::Error> for Error {
    fn from(error: rcgen::Error) -> Self {
        Self::Signing(error.to_string())
    }
}
