//! Reads the hosts that somebody typed or pasted.

use std::net::Ipv4Addr;

const MOST: usize = 5000;

#[derive(Clone, Debug, PartialEq)]
pub struct NewHost {
    pub name: Option<String>,
    /// An address or a DNS name.
    pub address: String,
}

/// Addresses, names, `name=address`, `10.0.0.1-5`, `web[01:03]`, and lines of `/etc/hosts`.
pub fn parse(text: &str) -> Result<Vec<NewHost>, String> {
    let mut hosts = Vec::new();
    for item in text.split([',', ';']) {
        let words: Vec<&str> = item.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        let is_name = |word: &&str| is_host_name(word);
        match words[..] {
            [address, ref names @ ..]
                if is_address(address) && !names.is_empty() && names.iter().all(is_name) =>
            {
                let shortest = names.iter().min_by_key(|name| name.len());
                hosts.push(NewHost {
                    name: shortest.map(|name| (*name).to_owned()),
                    address: address.to_owned(),
                });
            }
            [name, address] if is_host_name(name) && is_address(address) => {
                hosts.push(NewHost { name: Some(name.to_owned()), address: address.to_owned() });
            }
            _ => {
                for each in words {
                    hosts.extend(word(each)?);
                    if hosts.len() > MOST {
                        return Err(too_many());
                    }
                }
            }
        }
    }
    if hosts.len() > MOST { Err(too_many()) } else { Ok(hosts) }
}

fn too_many() -> String {
    format!("that is more than {MOST} hosts")
}

fn word(word: &str) -> Result<Vec<NewHost>, String> {
    if let Some((name, address)) = word.split_once('=') {
        return if is_host_name(name) && (is_address(address) || is_host_name(address)) {
            Ok(vec![NewHost { name: Some(name.to_owned()), address: address.to_owned() }])
        } else {
            Err(format!("{word} is not name=address"))
        };
    }
    let host = |address: String| {
        if is_address(&address) {
            Ok(NewHost { name: None, address })
        } else if is_host_name(&address) {
            Ok(NewHost { name: address.split('.').next().map(str::to_lowercase), address })
        } else {
            Err(format!("{address} is neither an IPv4 address nor a host name"))
        }
    };
    expand(word)?.into_iter().map(host).collect()
}

fn expand(word: &str) -> Result<Vec<String>, String> {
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

fn is_address(word: &str) -> bool {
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

    fn read(text: &str) -> String {
        let shown = |host: &NewHost| format!("{}={}", host.name.as_deref().unwrap_or(""), host.address);
        parse(text).unwrap().iter().map(shown).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn lists_ranges_and_hosts_file_lines_are_read() {
        assert_eq!(read("192.0.2.1-2 192.0.2.9"), "=192.0.2.1 =192.0.2.2 =192.0.2.9");
        assert_eq!(read("192.0.2.255-192.0.3.0"), "=192.0.2.255 =192.0.3.0");
        assert_eq!(read("w[09:10].example"), "w09=w09.example w10=w10.example");
        assert_eq!(
            read("192.0.2.1 a.example a # old, b 192.0.2.2,c=192.0.2.3"),
            "a=192.0.2.1 b=192.0.2.2 c=192.0.2.3"
        );
    }

    #[test]
    fn half_an_address_an_option_and_a_huge_range_are_refused() {
        for text in
            ["192.0.2", "192.0.2.300", "-oProxyCommand=x", "192.0.2.9-1", "10.0.0.0-11.0.0.0", "a[1:", "$(x)"]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
