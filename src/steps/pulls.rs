//! The bytes that containerd is fetching on a host, whoever asked it to.

use super::Target;
use crate::ssh::Script;

/// The shell function `connections`.
pub const SHELL: &str = include_str!("pulls.sh");

/// The name and the bytes so far, from a line of `connections`.
pub fn connection(line: &str) -> Option<(&str, u64)> {
    let (name, bytes) = line.split_once(' ')?;
    Some((name, bytes.parse().ok()?))
}

/// The name of a layer and how much of it is on disk, from a line of `ctr content active`.
pub fn layer(line: &str) -> Option<(&str, u64)> {
    let mut words = line.split_whitespace();
    let (name, size) = (words.next()?, words.next()?.strip_suffix('B')?);
    let units = [('k', 1e3), ('M', 1e6), ('G', 1e9)];
    let (number, unit) = units
        .iter()
        .find_map(|(letter, unit)| Some((size.strip_suffix(*letter)?, *unit)))
        .unwrap_or((size, 1.0));
    Some((name, (number.parse::<f64>().ok()? * unit).round() as u64))
}

/// Nothing on a host that cannot tell.
pub async fn under_way(target: &Target<'_>) -> u64 {
    let listed = target.ask(Script::new("pulls", "connections").using(SHELL)).await;
    listed.unwrap_or_default().lines().filter_map(connection).map(|(_, bytes)| bytes).sum()
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / f64::from(1 << 20))
}

#[cfg(test)]
mod tests {
    use super::layer;

    #[test]
    fn sizes_are_read_in_every_unit() {
        let lines =
            ["REF\tSIZE\tAGE", "layer-a\t0B\t1 second", "layer-b\t4.1kB\t2 minutes", "layer-c 12.58MB 1"];
        assert_eq!(
            lines.map(layer),
            [None, Some(("layer-a", 0)), Some(("layer-b", 4_100)), Some(("layer-c", 12_580_000))]
        );
    }
}
