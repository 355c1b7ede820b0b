//! Just enough TLS to see who answers, from a host that has no program that speaks it.

use std::net::IpAddr;

use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

use crate::pki;

/// A TLS 1.2 hello, to which the server's certificate comes back in the clear. No secret is ever
/// derived from it, so its random field need not be random.
pub fn client_hello(host: &str) -> Vec<u8> {
    const ECDHE_SUITES: [u16; 6] = [0xc02f, 0xc02b, 0xc030, 0xc02c, 0xcca8, 0xcca9];
    const GROUPS: [u16; 3] = [0x001d, 0x0017, 0x0018];
    const SIGNATURES: [u16; 6] = [0x0804, 0x0403, 0x0401, 0x0503, 0x0501, 0x0807];
    let list =
        |items: &[u16]| sized(2, &items.iter().flat_map(|item| item.to_be_bytes()).collect::<Vec<_>>());
    let extension = |kind: u8, body: &[u8]| [&[0, kind][..], &sized(2, body)].concat();

    let mut extensions =
        [extension(10, &list(&GROUPS)), extension(11, &[1, 0]), extension(13, &list(&SIGNATURES))].concat();
    if host.parse::<IpAddr>().is_err() {
        extensions.extend(extension(0, &sized(2, &[&[0][..], &sized(2, host.as_bytes())].concat())));
    }
    let hello =
        [&[3, 3][..], &[0x4b; 32], &[0], &list(&ECDHE_SUITES), &[1, 0], &sized(2, &extensions)].concat();
    [&[22, 3, 1][..], &sized(2, &[&[1][..], &sized(3, &hello)].concat())].concat()
}

fn sized(width: usize, body: &[u8]) -> Vec<u8> {
    [&body.len().to_be_bytes()[size_of::<usize>() - width..], body].concat()
}

/// Splits off a part that begins with its length in three bytes.
fn take_sized(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&[a, b, c], rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes([0, a, b, c]) as usize)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    der: Vec<u8>,
    /// The names and addresses that it is valid for.
    pub names: Vec<String>,
    /// Others came with it, and one of them may be what a CA has signed.
    pub has_chain: bool,
}

impl Certificate {
    /// The first certificate among a server's handshake messages.
    pub fn in_handshake(mut messages: &[u8]) -> Option<Self> {
        const CERTIFICATE: u8 = 11;
        loop {
            let (&kind, rest) = messages.split_first()?;
            let (body, rest) = take_sized(rest)?;
            if kind == CERTIFICATE {
                let (first, others) = take_sized(take_sized(body)?.0)?;
                return Some(Self { has_chain: !others.is_empty(), ..Self::from_der(first)? });
            }
            messages = rest;
        }
    }

    pub fn from_der(der: &[u8]) -> Option<Self> {
        let (_, parsed) = parse_x509_certificate(der).ok()?;
        let listed = parsed.subject_alternative_name().ok()?;
        let names =
            listed.iter().flat_map(|names| &names.value.general_names).filter_map(|name| match name {
                GeneralName::DNSName(name) => Some(name.to_lowercase()),
                GeneralName::IPAddress(bytes) => {
                    let v4 = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
                    v4.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from))
                        .ok()
                        .map(|ip| ip.to_string())
                }
                _ => None,
            });
        Some(Self { der: der.to_owned(), names: names.collect(), has_chain: false })
    }

    pub fn from_pem(pem: &str) -> Option<Self> {
        Self::from_der(&x509_parser::pem::parse_x509_pem(pem.as_bytes()).ok()?.1.contents)
    }

    /// When it was issued, and when it expires.
    pub fn validity(&self) -> Option<(jiff::Timestamp, jiff::Timestamp)> {
        pki::dates(&parse_x509_certificate(&self.der).ok()?.1)
    }

    pub fn covers(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.').to_lowercase();
        let wildcard = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        self.names.iter().any(|name| *name == host || Some(name) == wildcard.as_ref())
    }

    /// Whether one of the authorities in a PEM file signed it; `None` if the file holds none.
    pub fn is_signed_by(&self, authorities: &str) -> Option<bool> {
        pki::signs_one_of(authorities, &[parse_x509_certificate(&self.der).ok()?.1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_certificate_is_found_after_the_hello_and_judged() {
        let made = rcgen::generate_simple_self_signed(["*.example.com".into(), "192.0.2.1".into()]).unwrap();
        let other = rcgen::generate_simple_self_signed(["other".into()]).unwrap();
        let chain = sized(3, &sized(3, made.cert.der()));
        let messages = [vec![2], sized(3, &[0; 38]), vec![11], sized(3, &chain)].concat();

        let seen = Certificate::in_handshake(&messages).unwrap();
        assert!(seen.covers("API.example.com") && seen.covers("192.0.2.1"));
        assert!(!seen.covers("a.b.example.com") && !seen.covers("192.0.2.2"));
        assert_eq!(seen.is_signed_by(&made.cert.pem()), Some(true));
        assert_eq!(seen.is_signed_by(&other.cert.pem()), Some(false));
        assert_eq!(seen.is_signed_by(""), None);
        assert!((0..messages.len()).all(|cut| Certificate::in_handshake(&messages[..cut]).is_none()));
    }
}
