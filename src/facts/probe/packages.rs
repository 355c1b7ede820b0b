//! Asks a host's own package manager whether its sources work.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;
use tokio::sync::{Mutex, OnceCell};

use crate::facts::HostFacts;
use crate::ssh::{Error, Link, script};
use crate::text;

/// What `timeout` ends with.
const CUT_SHORT: &str = "124";
/// For one small file from each source.
const SLOW_SECONDS: u32 = 10;
const DEADLINE_SECONDS: u64 = 120;

/// Each reason is in the package manager's own words.
#[derive(Clone, Debug, PartialEq)]
pub enum Refresh {
    Fine,
    Slow,
    NoSources,
    /// An install can still succeed, from the other sources.
    SomeFail(String),
    Fails(String),
    /// The sources work, and do not give the packages.
    Lacks(String),
    /// It would install nothing, whatever the sources did.
    Broken(String),
    Untested(&'static str),
}

/// Whether a simulated install went well, so that hosts with the same sources and needs fetch the lists once.
#[derive(Default)]
pub struct Simulations(Mutex<HashMap<String, Arc<OnceCell<bool>>>>);

/// What `packages.sh` printed, and how the refresh ended.
struct Log<'a> {
    text: &'a str,
    status: &'a str,
    seconds: u32,
}

/// `proxy` has the variables that an install of `packages` would be given.
pub async fn refresh(
    link: &Link,
    facts: &HostFacts,
    packages: &[String],
    proxy: &[(&str, String)],
    simulations: &Simulations,
) -> Result<Refresh, Error> {
    const NO_NAMESPACE: Refresh = Refresh::Untested("the host allows no mount namespace");
    let run = |manager: &str, packages: &[String]| {
        let variables = proxy.iter().map(|(name, value)| format!("{}={value}", name.to_lowercase()));
        let script = script!("packages.sh").arg(manager).arg(packages.join(" ")).args(variables);
        async { Ok::<_, Error>(text::safe(&link.run(script.deadline(DEADLINE_SECONDS)).await?.stdout)) }
    };
    if facts.commands.contains("apt-get") {
        let indexes = run("apt", &[]).await?;
        let Some(indexes) = Log::parse(&indexes) else { return Ok(NO_NAMESPACE) };
        if let Some(verdict) = read_apt_indexes(&indexes, facts.package_lock, packages) {
            return Ok(verdict);
        }
        let simulate = || async {
            let lists = run("apt", packages).await?;
            Ok(Log::parse(&lists).map_or(NO_NAMESPACE, |lists| read_apt_lists(&indexes, &lists)))
        };
        let alike = format!("{:?}", (indexes.apt_sources(), packages, &facts.os_name, &facts.machine));
        let shared = simulations.0.lock().await.entry(alike).or_default().clone();
        let mut own = None;
        let first = async { matches!(own.insert(simulate().await), Ok(Refresh::Fine)) };
        let is_fine = *shared.get_or_init(|| first).await;
        match (is_fine, own) {
            (_, Some(own)) => own,
            (true, None) => Ok(by_speed(&indexes)),
            (false, None) => simulate().await,
        }
    } else if facts.commands.contains("dnf") {
        Ok(Log::parse(&run("dnf", packages).await?).map_or(NO_NAMESPACE, |log| read_dnf(&log)))
    } else {
        Ok(Refresh::Untested("the host has neither apt-get nor dnf"))
    }
}

impl<'a> Log<'a> {
    fn parse(stdout: &'a str) -> Option<Self> {
        let (text, end) = stdout.trim_end().rsplit_once("status ")?;
        let (status, seconds) = end.split_once(' ')?;
        Some(Self { text, status, seconds: seconds.parse().ok()? })
    }

    fn after(&self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.text.lines().filter_map(move |line| line.strip_prefix(prefix))
    }

    /// Each source that apt named, with the reason if it failed.
    fn apt_sources(&self) -> IndexMap<String, Option<&'a str>> {
        // Of one file's attempts the last counts, as apt tries each compression in turn.
        let mut files = IndexMap::new();
        for (line, next) in self.text.lines().zip(self.text.lines().skip(1).chain([""])) {
            // Such as `Err:1 http://deb.debian.org/debian trixie InRelease`, with the reason on the next line.
            let [verb, url, suite, ..] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
            if let Some((verb @ ("Err" | "Get" | "Hit" | "Ign"), file)) = verb.split_once(':') {
                files.insert((url, suite, file), (verb == "Err").then(|| next.trim()));
            }
        }
        let mut sources = IndexMap::new();
        for ((url, suite, _), failure) in files {
            let first: &mut Option<&str> = sources.entry(format!("{url} {suite}")).or_default();
            *first = first.or(failure);
        }
        sources
    }

    /// Whether a signed index is that of Debian's or Ubuntu's release itself, not of its updates or of a vendor.
    fn has_distribution(&self) -> bool {
        // Such as `index …/deb.debian.org_debian_dists_trixie_InRelease:Origin: Debian`.
        let mut indexes = self.after("index ").filter_map(|line| line.split_once("_InRelease:Origin: "));
        indexes.any(|(file, origin)| {
            ["Debian", "Ubuntu"].contains(&origin)
                && file.rsplit_once("_dists_").is_some_and(|(_, suite)| !suite.contains('-'))
        })
    }

    /// An index that has expired, or is unsigned, is fetched first and refused afterwards.
    fn apt_failure(&self) -> Option<String> {
        let failed =
            self.apt_sources().into_iter().find_map(|(source, why)| Some(format!("{source}: {}", why?)));
        failed.or_else(|| self.after("E: ").next().map(str::to_owned))
    }
}

/// `None` where only the lists of packages can tell, which are too large to fetch for every check.
fn read_apt_indexes(log: &Log, is_at_work: bool, packages: &[String]) -> Option<Refresh> {
    // `prepare` finishes an interrupted dpkg, and one that is at work has unmet dependencies for a moment.
    let is_passing = |why: &str| is_at_work || why.contains("dpkg was interrupted");
    if let Some(why) = log.after("check E: ").find(|why| !is_passing(why)) {
        return Some(Refresh::Broken(why.to_owned()));
    }
    let sources = log.apt_sources();
    match log.apt_failure() {
        Some(why) if sources.values().all(Option::is_some) => Some(Refresh::Fails(why)),
        None if log.status == CUT_SHORT => Some(Refresh::Slow),
        None if sources.is_empty() => Some(Refresh::NoSources),
        // A distribution's archive has every package but those of a superseded kernel.
        None if packages.iter().any(|package| package.contains("-modules-")) => None,
        None if log.has_distribution() => Some(by_speed(log)),
        _ => None,
    }
}

fn read_apt_lists(indexes: &Log, lists: &Log) -> Refresh {
    let lacking: BTreeSet<&str> = lists.after("install E: ").collect();
    match (lists.apt_failure().or_else(|| indexes.apt_failure()), lacking.is_empty()) {
        (Some(why), true) => Refresh::SomeFail(why),
        (None, true) => by_speed(indexes),
        _ if lists.status == CUT_SHORT => Refresh::Slow,
        (Some(why), false) => Refresh::Fails(why),
        (None, false) => Refresh::Lacks(text::list(lacking)),
    }
}

fn by_speed(indexes: &Log) -> Refresh {
    if indexes.seconds >= SLOW_SECONDS { Refresh::Slow } else { Refresh::Fine }
}

/// dnf installs nothing while one repository fails, unless that has `skip_if_unavailable`.
fn read_dnf(log: &Log) -> Refresh {
    let line = |words: &str| log.text.lines().find(|line| line.contains(words)).map(str::trim);
    // What the server or the network said stands on a line of its own.
    let reason = line("- Status code: ").or_else(|| line("- Curl error ")).map(|it| format!(" {it}"));
    let failure = line("Failed to download metadata")
        .map(|why| format!("{}{}", why.trim_start_matches("Error: "), reason.unwrap_or_default()));
    let lacking: Vec<&str> = log.after("install No match for argument: ").collect();
    match (failure, log.status) {
        _ if line("no enabled repositories").is_some() => Refresh::NoSources,
        (Some(why), _) if !lacking.is_empty() => Refresh::Fails(why),
        (None, _) if !lacking.is_empty() => Refresh::Lacks(format!("no match for {}", text::list(lacking))),
        (Some(why), "0" | CUT_SHORT) => Refresh::SomeFail(why),
        (Some(why), _) => Refresh::Fails(why),
        (None, "0") => Refresh::Fine,
        (None, CUT_SHORT) => Refresh::Untested("dnf was still reading them when its time was up"),
        (None, _) => Refresh::SomeFail(text::tail(log.text, 1).concat()),
    }
}

#[cfg(test)]
mod tests {
    use super::Refresh::*;
    use super::*;

    const ARCHIVE: &str = "Get:1 http://deb.example.com/debian trixie InRelease [140 kB]\n\
        index /dev/shm/lists/deb.example.com_debian_dists_trixie_InRelease:Origin: Debian\n";
    const DEAD: &str =
        "Err:2 http://old.example.com/debian buster InRelease\n  Could not resolve 'old.example.com'\n";
    const WHY_DEAD: &str = "http://old.example.com/debian buster: Could not resolve 'old.example.com'";
    const FLAT: &str =
        "Ign:1 http://own.example.com ./ InRelease\nGet:2 http://own.example.com ./ Release [444 B]\n";
    const ABSENT: &str = "install E: Unable to locate package haproxy\n";

    fn log(text: &str) -> Log<'_> {
        Log { text, status: "0", seconds: 1 }
    }

    #[test]
    fn the_indexes_settle_it_unless_one_source_of_several_fails_or_none_is_the_distributions() {
        let read = |text: &str| read_apt_indexes(&log(text), false, &[]);
        assert_eq!(read(ARCHIVE), Some(Fine));
        assert_eq!(read(DEAD), Some(Fails(WHY_DEAD.into())));
        assert_eq!(read("Reading package lists...\n"), Some(NoSources));
        assert_eq!(read(&format!("{ARCHIVE}{DEAD}")), None);
        assert_eq!(read(&format!("{ARCHIVE}E: Release file for x is expired\n")), None);
        assert_eq!(read(FLAT), None);
        assert_eq!(read(&ARCHIVE.replace("Origin: Debian", "Origin: Docker")), None);
        assert_eq!(read(&ARCHIVE.replace("trixie", "trixie-security")), None);
        let slow = format!("{ARCHIVE}status 0 12\n");
        assert_eq!(read_apt_indexes(&Log::parse(&slow).unwrap(), false, &[]), Some(Slow));
        assert_eq!(read_apt_indexes(&log(ARCHIVE), false, &["linux-modules-extra-5.15.0-9".into()]), None);
    }

    #[test]
    fn unmet_dependencies_count_only_while_no_package_manager_is_at_work() {
        let text = format!("check E: Unmet dependencies.\n{ARCHIVE}");
        assert_eq!(read_apt_indexes(&log(&text), false, &[]), Some(Broken("Unmet dependencies.".into())));
        assert_eq!(read_apt_indexes(&log(&text), true, &[]), Some(Fine));
    }

    #[test]
    fn a_simulated_install_tells_whether_a_failing_source_matters() {
        let read = |text: &str| read_apt_lists(&log(FLAT), &log(text));
        assert_eq!(read(FLAT), Fine);
        let packages = "3 http://own.example.com ./ Packages";
        assert_eq!(read(&format!("{FLAT}Err:{packages}\n  404  Not Found\nGet:{packages}\n")), Fine);
        assert_eq!(read(&format!("{FLAT}{DEAD}")), SomeFail(WHY_DEAD.into()));
        assert_eq!(read(&format!("{FLAT}{DEAD}{ABSENT}")), Fails(WHY_DEAD.into()));
        assert_eq!(read(&format!("{FLAT}{ABSENT}")), Lacks("Unable to locate package haproxy".into()));
    }

    #[test]
    fn a_repository_that_fails_stops_dnf_unless_it_may_be_skipped() {
        let why = "Failed to download metadata for repo 'appstream': Cannot prepare internal mirrorlist";
        let read = |text: &str, status| read_dnf(&Log { text, status, seconds: 1 });
        assert_eq!(read("Metadata cache created.\n", "0"), Fine);
        assert_eq!(read(&format!("Error: {why}\n"), "1"), Fails(why.into()));
        assert_eq!(
            read(&format!("Error: {why}\nIgnoring repositories: appstream\n"), "0"),
            SomeFail(why.into())
        );
        let busy =
            read(&format!("  - Status code: 503 for http://m.example/repomd.xml\nError: {why}\n"), "1");
        assert!(
            matches!(&busy, Fails(why) if why.contains("'appstream'") && why.contains(": 503 for")),
            "{busy:?}"
        );
        let absent = "install No match for argument: haproxy\n";
        assert_eq!(read(absent, "0"), Lacks("no match for haproxy".into()));
        assert_eq!(read(&format!("Error: {why}\n{absent}"), "0"), Fails(why.into()));
        assert_eq!(read("There are no enabled repositories in \"/etc/yum.repos.d\".\n", "0"), NoSources);
    }
}
