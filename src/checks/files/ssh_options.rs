//! SSH options that run a command, or load code, on this machine. An inventory is often somebody
//! else's file, and opening it must not be enough for that.

use super::Files;
use crate::finding::Finding;
use crate::hash::HashMap;
use crate::spec::{Access, setting};

const RUNS_COMMAND: &str = "ssh-option-runs-command";

const FLAGS_WITH_VALUE: &str = "BbcDEeFIiJLlmOoPpQRSWw";
const KEYWORDS: [&str; 8] = [
    "ProxyCommand",
    "LocalCommand",
    "KnownHostsCommand",
    "PKCS11Provider",
    "SecurityKeyProvider",
    "XAuthLocation",
    "Include",
    "Match",
];

pub(super) fn check(files: &mut Files) {
    let mut judged = HashMap::default();
    for host in &files.spec.hosts {
        for access in std::iter::once(&host.access).chain(host.access.bastion.as_deref()) {
            let option = judged.entry(&access.ssh_args).or_insert_with(|| offender(&access.ssh_args)).clone();
            let Some(option) = option.or_else(|| substituted(access)) else { continue };
            let message = format!(
                "the inventory makes ssh run a command or load code on this machine, through {option}"
            );
            let fix = format!(
                "if you trust it, pass `--waive {RUNS_COMMAND}`, or move the option to your own ~/.ssh/config"
            );
            let extra_only = !host.places.contains_key(setting::ANSIBLE_SSH_COMMON_ARGS);
            let setting =
                if extra_only { setting::ANSIBLE_SSH_EXTRA_ARGS } else { setting::ANSIBLE_SSH_COMMON_ARGS };
            files.blame_host(Finding::error(RUNS_COMMAND, message).fix(fix), host, setting);
        }
    }
}

/// ssh pastes the host and the user into a hop's command line, and older clients do not check them.
fn substituted(access: &Access) -> Option<String> {
    let has_hop = access.bastion.is_some() || !access.ssh_args.is_empty();
    let unsafe_user = access.user.as_deref().is_some_and(|user| !is_one_word(&user.replace('\\', "")));
    (has_hop && (!is_one_word(&access.address) || unsafe_user))
        .then(|| "shell syntax in the address or user".to_owned())
}

/// Splits arguments as ssh's own `getopt` does, into options and everything else.
fn parse(words: &[String]) -> (Vec<(char, &str)>, Vec<&str>) {
    let (mut options, mut operands) = (Vec::new(), Vec::new());
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let Some(letters) = word.strip_prefix('-') else {
            operands.push(word);
            continue;
        };
        if let Some((at, flag)) = letters.char_indices().find(|(_, flag)| FLAGS_WITH_VALUE.contains(*flag)) {
            let attached = &letters[at + 1..];
            options
                .push((flag, if attached.is_empty() { words.next().unwrap_or_default() } else { attached }));
        }
    }
    (options, operands)
}

fn offender(words: &[String]) -> Option<String> {
    parse(words).0.into_iter().find_map(|(flag, value)| match flag {
        'F' if !["none", "/dev/null"].contains(&value) => Some("-F".to_owned()),
        'I' if value != "none" => Some("-I".to_owned()),
        'J' | 'l' if !is_one_word(value) => Some(format!("shell syntax in -{flag}")),
        'o' => offending_keyword(value),
        _ => None,
    })
}

fn offending_keyword(option: &str) -> Option<String> {
    let is_separator = |c: char| c.is_whitespace() || c == '=';
    let option = option.trim_start_matches(|c| is_separator(c) || c == '"');
    // ssh drops a quote inside a keyword, and ends the keyword at the next one.
    let unquoted = option.replace('"', "").to_lowercase();
    let named = |keyword: &str| unquoted.starts_with(&keyword.to_lowercase());
    let value =
        |keyword: &str| option.get(keyword.len()..).unwrap_or(option).trim_start_matches(is_separator);
    if let Some(keyword) =
        ["ProxyJump", "HostName", "HostKeyAlias", "User"].into_iter().find(|keyword| named(keyword))
    {
        let is_fine = named("UserKnownHostsFile") || is_one_word(value(keyword).trim_matches('"'));
        return (!is_fine).then(|| format!("shell syntax in {keyword}"));
    }
    let keyword = KEYWORDS.into_iter().find(|keyword| named(keyword))?;
    let is_harmless = value(keyword) == "none" || (keyword == "ProxyCommand" && is_plain_hop(value(keyword)));
    (!is_harmless).then(|| keyword.to_owned())
}

/// `ssh -W %h:%p BASTION`, with options that are themselves harmless.
fn is_plain_hop(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    let Some((program, arguments)) = words.split_first() else { return false };
    let (options, operands) = parse(arguments);
    command.chars().all(|c| is_plain(c) || " '\"".contains(c))
        && ["ssh", "/usr/bin/ssh"].contains(&program.as_str())
        && options.iter().any(|(flag, _)| *flag == 'W')
        && matches!(operands[..], [bastion] if is_one_word(bastion))
        && offender(arguments).is_none()
}

fn is_one_word(text: &str) -> bool {
    !text.starts_with('-') && text.chars().all(is_plain)
}

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "%@:._-/=,[]~+".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(arguments: &str) -> Option<String> {
        offender(&shlex::split(arguments).unwrap())
    }

    #[test]
    fn ordinary_options_and_plain_hops_pass() {
        for arguments in [
            "-o StrictHostKeyChecking=no -o 'UserKnownHostsFile=/a b' -4C -i /keys/Fi",
            "-J ops@bastion:2222,[2001:db8::1] -F /dev/null -o ProxyCommand=none",
            "-o ProxyCommand='ssh -F /dev/null -o StrictHostKeyChecking=no -W %h:%p -p 22 ops@bastion -i ~/.ssh/k'",
            "-o \"ProxyCommand ssh -qW '[%h]:%p' bastion\"",
        ] {
            assert_eq!(judged(arguments), None, "{arguments}");
        }
    }

    #[test]
    fn whatever_runs_or_loads_something_is_named_however_it_is_spelt() {
        for (arguments, named) in [
            ("-o ProxyCommand='nc %h %p'", "ProxyCommand"),
            ("-4oproxycommand=./hop", "ProxyCommand"),
            ("-o ' \"ProxyCommand\" ./hop'", "ProxyCommand"),
            ("-o ProxyCommand='ssh -W %h:%p b; date'", "ProxyCommand"),
            ("-o ProxyCommand='ssh b nc %h %p'", "ProxyCommand"),
            ("-o ProxyCommand='ssh -W %h:%p -oLocalCommand=date b'", "ProxyCommand"),
            ("-o PermitLocalCommand=yes -o 'LocalCommand date'", "LocalCommand"),
            ("-o KnownHostsCommand=/bin/date", "KnownHostsCommand"),
            ("-o SecurityKeyProvider=./a.so", "SecurityKeyProvider"),
            ("-vF ssh.cfg", "-F"),
            ("-I./a.so", "-I"),
            ("-J '$(date)'", "shell syntax in -J"),
            ("-o 'HostName=`date`'", "shell syntax in HostName"),
        ] {
            assert_eq!(judged(arguments).as_deref(), Some(named), "{arguments}");
        }
    }
}
