//! Whether a certificate that a host holds will do.

use std::collections::BTreeMap;
use std::net::IpAddr;

use time::{Date, Duration, OffsetDateTime};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;
use x509_parser::prelude::X509Certificate;

use super::Wanted;

const RENEW_WITHIN: Duration = Duration::days(90);

/// Why a certificate has to be replaced.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("it cannot be read")]
    Unreadable,
    #[error("the cluster's CA did not sign it")]
    OtherAuthority,
    #[error("its last day is {0}")]
    Ending(Date),
    #[error("it does not name {0}")]
    LacksAddress(IpAddr),
}

pub(super) fn blocks(pem: &str) -> Vec<Pem> {
    Pem::iter_from_buffer(pem.as_bytes()).map_while(Result::ok).collect()
}

pub(super) fn parse(blocks: &[Pem]) -> Vec<X509Certificate<'_>> {
    blocks.iter().filter_map(|block| block.parse_x509().ok()).collect()
}

/// Whether two PEM files hold the same certificates, however they are wrapped or ordered.
pub fn same_certificates(a: &str, b: &str) -> bool {
    let contents =
        |pem| blocks(pem).into_iter().map(|block| block.contents).collect::<std::collections::BTreeSet<_>>();
    contents(a) == contents(b)
}

/// While a CA is being replaced, some files hold the old one, the new one or both.
pub fn share_a_certificate(a: &str, b: &str) -> bool {
    let others = blocks(b);
    blocks(a).iter().any(|block| others.iter().any(|other| other.contents == block.contents))
}

/// From when and until when the first certificate of a PEM file is valid; of a file of CAs, the one that lasts longest.
pub fn validity(pem: &str) -> Option<(jiff::Timestamp, jiff::Timestamp)> {
    let blocks = blocks(pem);
    let mut all = parse(&blocks);
    if all.first()?.is_ca() {
        all.sort_by_key(|certificate| std::cmp::Reverse(certificate.validity().not_after));
    }
    dates(&all[0])
}

pub struct Summary {
    pub subject: String,
    pub issuer: String,
    pub is_ca: bool,
}

/// Of the first certificate of a PEM file.
pub fn summary(pem: &str) -> Option<Summary> {
    let blocks = blocks(pem);
    let certificate = blocks.first()?.parse_x509().ok()?;
    let [subject, issuer] =
        [certificate.subject(), certificate.issuer()].map(|name| crate::text::inert(&name.to_string()));
    // A version 1 root has no extension to say so.
    let is_ca = certificate.is_ca() || (certificate.version().0 == 0 && subject == issuer);
    Some(Summary { subject, issuer, is_ca })
}

/// When it was issued, and when it expires.
pub fn dates(certificate: &X509Certificate) -> Option<(jiff::Timestamp, jiff::Timestamp)> {
    let dates = certificate.validity();
    let time = |date: x509_parser::time::ASN1Time| jiff::Timestamp::from_second(date.timestamp()).ok();
    time(dates.not_before).zip(time(dates.not_after))
}

/// Whether one of `authorities` signed a certificate of that chain; `None` if either holds no certificate.
pub fn is_signed_by(chain: &str, authorities: &str) -> Option<bool> {
    signs_one_of(authorities, &parse(&blocks(chain)))
}

pub fn signs_one_of(authorities: &str, chain: &[X509Certificate]) -> Option<bool> {
    let authorities = blocks(authorities);
    let authorities = parse(&authorities);
    let signed = |root: &X509Certificate| {
        chain.iter().any(|link| link.verify_signature(Some(root.public_key())).is_ok())
    };
    (!chain.is_empty() && !authorities.is_empty()).then(|| authorities.iter().any(signed))
}

/// When each subject's last certificate in a PEM file expires.
pub fn expiries(pem: &str) -> BTreeMap<String, jiff::Timestamp> {
    let mut last = BTreeMap::new();
    for certificate in parse(&blocks(pem)) {
        let Some((_, date)) = dates(&certificate) else { continue };
        let known = last.entry(crate::text::inert(&certificate.subject().to_string())).or_insert(date);
        *known = date.max(*known);
    }
    last
}

/// Judges by what etcd needs and not by what we would have issued, so that others' certificates stay.
pub fn flaw(wanted: &Wanted, cert: &str, ca: &str, now: OffsetDateTime) -> Option<Flaw> {
    let (cert, ca) = (blocks(cert), blocks(ca));
    let (chain, roots) = (parse(&cert), parse(&ca));
    let (Some(cert), Some(top)) = (chain.first(), chain.last()) else {
        return Some(Flaw::Unreadable);
    };
    let signed = |root: &X509Certificate| {
        root.subject().as_raw() == top.issuer().as_raw()
            && top.verify_signature(Some(root.public_key())).is_ok()
    };
    let Some(ca_ends) = roots.iter().filter(|root| signed(root)).map(|root| root.validity().not_after).max()
    else {
        return Some(Flaw::OtherAuthority);
    };
    let ends = cert.validity().not_after;
    // One that ends with its CA would be replaced by its like on every run.
    if ends.to_datetime() < now + RENEW_WITHIN && ends < ca_ends {
        return Some(Flaw::Ending(ends.to_datetime().date()));
    }
    wanted.addresses.iter().find(|address| !names(cert, address)).map(|address| Flaw::LacksAddress(*address))
}

fn names(cert: &X509Certificate, address: &IpAddr) -> bool {
    let octets = match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let names = cert.subject_alternative_name().ok().flatten();
    names.is_some_and(|names| names.value.general_names.contains(&GeneralName::IPAddress(&octets)))
}

/// As kubeadm prints it: the SHA-256 of the CA's public key.
pub fn ca_hash(ca_pem: &str) -> Option<String> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(ca_pem.as_bytes()).ok()?;
    let digest =
        aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, pem.parse_x509().ok()?.public_key().raw);
    Some(format!("sha256:{}", hex::encode(digest)))
}
