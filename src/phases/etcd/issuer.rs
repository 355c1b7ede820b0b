//! Issues certificates from the CA on the etcd hosts. Its key passes through memory here, and no disk.

use time::OffsetDateTime;
use tokio::sync::OnceCell;

use super::certificates::Needed;
use super::run_on;
use crate::engine::{Failure, Progress};
use crate::pki::{self, Authority, Pair, Role};
use crate::secret::Secret;
use crate::ssh::{Link, script};

pub struct Issuer {
    /// The etcd hosts that answered.
    keepers: Vec<(String, Link)>,
    /// The CA certificate that they showed. Without one, a CA is made.
    ca: Option<String>,
    authority: OnceCell<Authority>,
}

impl Issuer {
    pub fn new(keepers: Vec<(String, Link)>, ca: Option<String>) -> Self {
        Self { keepers, ca, authority: OnceCell::new() }
    }

    async fn authority(&self) -> Result<&Authority, Failure> {
        let find = async || match &self.ca {
            Some(cert) => self.load(cert).await,
            None => self.create().await,
        };
        self.authority.get_or_try_init(find).await
    }

    async fn load(&self, cert: &str) -> Result<Authority, Failure> {
        let mut reason = format!("no etcd host that answers has {}", pki::CA_KEY);
        for (host, link) in &self.keepers {
            let Ok(Some(key)) = link.read(pki::CA_KEY).await else { continue };
            match Authority::load(
                Pair { cert: cert.to_owned(), key: Secret::new(key) },
                OffsetDateTime::now_utc(),
            ) {
                Ok(authority) => return Ok(authority),
                Err(error) => reason = format!("on {host}, {error}"),
            }
        }
        Err(unusable(&reason))
    }

    /// Stored before it signs anything, so that a run that dies leaves no certificate without its CA.
    async fn create(&self) -> Result<Authority, Failure> {
        let (_, link) = self.keepers.first().ok_or_else(|| unusable("no etcd host answers"))?;
        let made =
            Authority::create(OffsetDateTime::now_utc()).map_err(|error| unusable(&error.to_string()))?;
        let Pair { cert, key } = made.pair();
        run_on(link, script!("store.sh").args(["keep", pki::CA_KEY, key.expose(), pki::CA_CERT, cert]))
            .await?;
        // What the host holds decides, should another run have been first.
        self.load(&link.read(pki::CA_CERT).await?.unwrap_or_default()).await
    }

    /// Gives a host what it lacks.
    pub async fn supply(&self, link: &Link, needed: &Needed, progress: &Progress) -> Result<(), Failure> {
        let authority = self.authority().await?;
        let mut store = script!("store.sh").arg("replace");
        if needed.ca_key {
            store = store.args([pki::CA_KEY, authority.pair().key.expose()]);
        }
        if needed.ca_cert {
            store = store.args([pki::CA_CERT, &authority.pair().cert]);
        }
        for wanted in needed.to_issue() {
            let Pair { cert, key } = authority
                .issue(wanted, OffsetDateTime::now_utc())
                .map_err(|error| unusable(&error.to_string()))?;
            let files = [
                &wanted.role.key_path(&wanted.host),
                key.expose(),
                &wanted.role.cert_path(&wanted.host),
                &cert,
            ];
            if wanted.role == Role::Node {
                self.deposit(&wanted.host, &files, progress).await;
            }
            store = store.args(files);
        }
        run_on(link, store).await.map(drop)
    }

    /// Kubespray expects every member to hold every node's pair. Nothing that runs reads those copies.
    async fn deposit(&self, owner: &str, files: &[&str], progress: &Progress) {
        let others = self.keepers.iter().filter(|(host, _)| host != owner);
        let deposits = others.map(|(host, link)| async move {
            if let Err(failure) = run_on(link, script!("store.sh").arg("keep").args(files)).await {
                progress.log(&format!("{host} has no copy of the pair: {}", failure.cause));
            }
        });
        futures::future::join_all(deposits).await;
    }
}

fn unusable(reason: &str) -> Failure {
    Failure::new(format!("etcd's CA cannot issue a certificate: {reason}"))
        .id("etcd-ca-unusable")
        .fix(format!("put a valid CA and its key at {} and {} on an etcd host", pki::CA_CERT, pki::CA_KEY))
}
