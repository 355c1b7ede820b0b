//! The ways in which people write addresses. Every field and list that takes one reads it here.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::spec::{self, AddressRange};

pub const MOST: usize = 5000;

/// `user@host:port`, each part but the host optional.
#[derive(Debug, PartialEq)]
pub struct Login<'a> {
    pub user: Option<&'a str>,
    pub host: &'a str,
    pub port: Option<u16>,
}

impl<'a> Login<'a> {
    /// Also takes a URL's scheme, and the prefix length that `ip address` prints, and drops them.
    pub fn parse(word: &'a str) -> Result<Self, String> {
        let rest = word.split_once("://").map_or(word, |(_, rest)| rest.trim_end_matches('/'));
        let (user, rest) = rest.rsplit_once('@').map_or((None, rest), |(user, rest)| (Some(user), rest));
        if user.is_some_and(|user| user.is_empty() || user.contains(':') || spec::word(user).is_err()) {
            return Err("what comes before the @ is not a user name".to_owned());
        }
        let (host, port) = match rest.rsplit_once(':') {
            _ if rest.contains("::") => return Err(format!("{rest} is IPv6, and only IPv4 is supported")),
            // A colon between brackets belongs to a range.
            Some((host, port)) if host.matches('[').count() == host.matches(']').count() => {
                let number = port.parse().ok().filter(|port| *port > 0);
                (host, Some(number.ok_or_else(|| format!("{rest} does not end in a port"))?))
            }
            _ => (rest, None),
        };
        let on_link =
            host.parse::<Ipv4Net>().is_ok_and(|net| net.addr() != net.network() || net.prefix_len() == 32);
        let host = host.split('/').next().filter(|_| on_link).unwrap_or(host);
        Ok(Self { user, host, port })
    }
}

pub fn too_many() -> String {
    format!("that is more than {MOST} hosts")
}

/// The members of `192.0.2.1-5`, `192.0.2.1-192.0.2.5` or `web[01:03]`. Any other word stands for itself.
pub fn expand(word: &str) -> Result<Vec<String>, String> {
    let span = |first: Option<u32>, last: Option<u32>| match first.zip(last) {
        None => Err(format!("{word} is not a range such as 10.0.0.1-5 or web[1:5]")),
        Some((first, last)) if last < first => Err(format!("{word} runs backwards")),
        Some((first, last)) if (last - first) as usize >= MOST => Err(too_many()),
        Some((first, last)) => Ok(first..=last),
    };
    if let Some((head, rest)) = word.split_once('[') {
        let (range, tail) = rest.split_once(']').unwrap_or_default();
        let (first, last) = range.split_once([':', '-']).unwrap_or_default();
        let width = if first.starts_with('0') { first.len().min(10) } else { 0 };
        let numbers = span(first.parse().ok(), last.parse().ok())?;
        return Ok(numbers.map(|n| format!("{head}{n:0width$}{tail}")).collect());
    }
    let Some((Ok(first), last)) = word.split_once('-').map(|(first, last)| (first.parse::<Ipv4Addr>(), last))
    else {
        return Ok(vec![word.to_owned()]);
    };
    let first = u32::from(first);
    let short = last.parse::<u8>().ok().map(|octet| first & !0xff | u32::from(octet));
    let last = short.or(last.parse::<Ipv4Addr>().ok().map(u32::from));
    Ok(span(Some(first), last)?.map(|n| Ipv4Addr::from(n).to_string()).collect())
}

/// A pool's range, in whichever form. It shows in the long one, which Kubespray and the add-ons read too.
pub fn range(text: &str) -> Option<AddressRange> {
    let text = text.replace(' ', "");
    AddressRange::parse(&text).ok().or_else(|| {
        let all = expand(&text).ok()?;
        let (first, last): (Ipv4Addr, Ipv4Addr) = (all.first()?.parse().ok()?, all.last()?.parse().ok()?);
        let is_unbroken = (u32::from(last) - u32::from(first)) as usize + 1 == all.len();
        is_unbroken.then_some(AddressRange::Span(first.into(), last.into()))
    })
}

pub fn is_address(word: &str) -> bool {
    word.parse::<Ipv4Addr>().is_ok()
}

/// The last label has a letter, so that half an address is not taken for a name.
pub fn is_host_name(word: &str) -> bool {
    let is_label = |label: &str| {
        label.starts_with(|c: char| c.is_ascii_alphanumeric())
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    let last = word.rsplit('.').next().unwrap_or_default();
    word.split('.').all(is_label) && last.contains(|c: char| c.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_takes_the_forms_of_a_list_of_hosts() {
        for text in ["192.0.2.90-110", "192.0.2.[90:110]", "192.0.2.90 - 192.0.2.110"] {
            assert_eq!(range(text).unwrap().to_string(), "192.0.2.90-192.0.2.110");
        }
        for text in ["192.0.[1:2].9", "w[1:2]", "192.0.2.90-", "192.0.2"] {
            assert_eq!(range(text), None, "{text}");
        }
    }
}
