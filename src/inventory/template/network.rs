//! The address filters of `ansible.utils`, with which inventories derive addresses from ranges.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, State, Value};

use super::convert::{defined, invalid, text};

pub fn register(environment: &mut Environment<'static>) {
    for (name, version) in [("ipaddr", None), ("ipv4", Some(4)), ("ipv6", Some(6))] {
        environment.add_filter(name, move |state: &State, value: &Value, query: Option<Value>| {
            let query = query.as_ref().map(text).transpose()?.unwrap_or_default();
            let answer = |value: &Value| match Address::parse(&text(value)?) {
                Some(address) if version.is_none_or(|version| version == address.version()) => {
                    address.answer(&query)
                }
                _ => Ok(false.into()),
            };
            match each(state, value, answer)? {
                answers if is_list(value) => {
                    Ok::<_, Error>(answers.try_iter()?.filter(Value::is_true).collect())
                }
                answer => Ok(answer),
            }
        });
    }
    environment.add_filter("ipwrap", |state: &State, value: &Value| each(state, value, ipwrap));
    environment.add_filter("ipmath", |value: &Value, amount: i64| {
        let moved =
            Address::parse(&text(value)?).and_then(|address| offset(address.net.addr(), amount.into()));
        moved
            .map(|ip| ip.to_string())
            .ok_or_else(|| invalid("ipmath needs an address, and must stay in range"))
    });
    environment.add_filter("nthhost", |value: &Value, n: &Value| {
        let n = text(n)?.parse().ok();
        let host = Address::parse(&text(value)?).zip(n).and_then(|(address, n)| address.nth(n));
        Ok::<_, Error>(or_false(host))
    });
    environment.add_filter("ipsubnet", |value: &Value, prefix: u8, index: Option<i64>| {
        let address = Address::parse(&text(value)?);
        let answer = address.and_then(|address| address.subnet(prefix, index));
        Ok::<_, Error>(or_false(answer))
    });
}

fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

fn each(
    state: &State,
    value: &Value,
    filter: impl Fn(&Value) -> Result<Value, Error>,
) -> Result<Value, Error> {
    if !is_list(defined(value)?) {
        return filter(value);
    }
    value.try_iter()?.map(|item| state.consume_fuel(4).and_then(|()| filter(&item))).collect()
}

fn ipwrap(value: &Value) -> Result<Value, Error> {
    Ok(match Address::parse(&text(value)?).filter(|address| address.version() == 6) {
        Some(Address { net, has_prefix: true, .. }) => {
            format!("[{}]/{}", net.addr(), net.prefix_len()).into()
        }
        Some(Address { net, .. }) => format!("[{}]", net.addr()).into(),
        None => value.clone(),
    })
}

/// These filters answer `false` to a question that has no answer.
fn or_false(answer: Option<impl ToString>) -> Value {
    answer.map_or(false.into(), |answer| answer.to_string().into())
}

fn offset(ip: IpAddr, by: i128) -> Option<IpAddr> {
    Some(match ip {
        IpAddr::V4(ip) => {
            Ipv4Addr::from_bits(i128::from(ip.to_bits()).checked_add(by)?.try_into().ok()?).into()
        }
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits().checked_add_signed(by)?).into(),
    })
}

struct Address {
    net: IpNet,
    has_prefix: bool,
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        let net = match text.split_once('/') {
            None => text.parse::<IpAddr>().ok()?.into(),
            Some((ip, mask)) => match mask.parse() {
                Ok(mask) => IpNet::with_netmask(ip.parse().ok()?, mask).ok()?,
                Err(_) => text.parse().ok()?,
            },
        };
        Some(Self { net, has_prefix: text.contains('/') })
    }

    fn version(&self) -> u8 {
        if self.net.addr().is_ipv4() { 4 } else { 6 }
    }

    fn host_bits(&self) -> u8 {
        self.net.max_prefix_len() - self.net.prefix_len()
    }

    /// Counted from the end if negative.
    fn nth(&self, n: i128) -> Option<IpAddr> {
        let ip = if n < 0 { offset(self.net.broadcast(), n + 1) } else { offset(self.net.network(), n) };
        ip.filter(|ip| self.net.contains(ip))
    }

    /// The subnet at `index`, or else how many there are.
    fn subnet(&self, prefix: u8, index: Option<i64>) -> Option<String> {
        if self.host_bits() == 0 {
            return Some(IpNet::new(self.net.addr(), prefix).ok()?.trunc().to_string());
        }
        let power = |bits: Option<u8>| 2_i128.checked_pow(bits?.into());
        let Some(index) = index else {
            return Some(power(prefix.checked_sub(self.net.prefix_len()))?.to_string());
        };
        let start =
            self.nth(power(self.net.max_prefix_len().checked_sub(prefix))?.checked_mul(index.into())?)?;
        Some(IpNet::new(start, prefix).ok()?.to_string())
    }

    fn answer(&self, query: &str) -> Result<Value, Error> {
        let (net, ip) = (self.net, self.net.addr());
        let written = if self.has_prefix { net.to_string() } else { ip.to_string() };
        let is_single = self.host_bits() == 0;
        let is_network = !is_single && ip == net.network();
        let has_ends = self.host_bits() > 1;
        let when = |holds: bool, answer: String| Value::from(holds.then_some(answer));
        Ok(match query {
            "" => written.into(),
            "bool" => true.into(),
            "version" => self.version().into(),
            "address" | "ip" => when(!is_network || !has_ends || ip.is_ipv6(), ip.to_string()),
            "net" => when(is_network, net.to_string()),
            "host" | "address/prefix" => when(!is_network || !has_ends, net.to_string()),
            "cidr" => net.to_string().into(),
            "subnet" | "network/prefix" => net.trunc().to_string().into(),
            "network" | "network_id" => net.network().to_string().into(),
            "netmask" => net.netmask().to_string().into(),
            "hostmask" | "wildcard" => net.hostmask().to_string().into(),
            "broadcast" => when(has_ends, net.broadcast().to_string()),
            "prefix" => net.prefix_len().into(),
            "size" => 1_u128.checked_shl(self.host_bits().into()).into(),
            "first_usable" => or_false(self.nth(i128::from(has_ends)).filter(|_| !is_single)),
            "last_usable" => or_false(self.nth(-1 - i128::from(has_ends)).filter(|_| !is_single)),
            _ => match (query.parse(), query.parse::<IpNet>()) {
                (Ok(_), _) if is_single => written.into(),
                (Ok(n), _) => or_false(self.nth(n).map(|ip| format!("{ip}/{}", net.prefix_len()))),
                (_, Ok(range)) => or_false(range.contains(&net).then_some(written)),
                _ => return Err(invalid(format!("ipaddr('{query}') is not supported"))),
            },
        })
    }
}
