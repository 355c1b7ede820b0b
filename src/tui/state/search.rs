//! Finds settings, operations, steps and keys by name or by meaning.

use super::{App, Step};
use crate::ops::Operation;
use crate::spec::{self, Setting};
use crate::tui::keys::{self, Action, Binding, Context};

/// Words that mean the same to somebody who is looking for a setting.
const SYNONYMS: &[&[&str]] = &[
    &["cidr", "subnet", "range"],
    &["cni", "pod network"],
    &["timeout", "time-out", "slow"],
    &["offline", "airgap", "air-gapped", "bundle"],
    &["delete", "remove", "uninstall", "destroy", "wipe"],
    &["login", "user", "credentials", "auth"],
    &["vip", "virtual", "floating"],
    &["bastion", "jump", "proxyjump"],
    &["tls", "ssl", "certificate"],
    &["nameserver", "resolver", "dns"],
    &["ignore", "waive", "skip"],
    &["terminal", "shell", "console"],
    &["disk", "storage", "dir"],
    &["max", "limit", "most"],
    &["scale", "add", "join"],
    &["ip", "address"],
];
const FILLERS: [&str; 10] = ["a", "an", "the", "of", "to", "for", "in", "on", "at", "my"];
const MOST_HITS: usize = 60;

#[derive(Clone)]
pub enum Hit {
    Operation(Operation),
    Step(Step),
    /// With the step to go to first, for a key that is not in force here.
    Key(&'static Binding, Option<Step>),
    Setting(&'static Setting),
}

impl Hit {
    /// What it is called, and what it means.
    pub fn words(&self) -> (String, String) {
        match self {
            Self::Operation(operation) => (operation.title(), operation.purpose().to_owned()),
            Self::Step(step) => (format!("step {}", step.key()), step.title().to_owned()),
            Self::Key(binding, _) => (format!("key {}", binding.keys[0]), binding.help.to_owned()),
            Self::Setting(row) => (row.name.to_owned(), row.help.replace('`', "")),
        }
    }

    /// Its names, and then all else that is said of it, in lower case.
    fn texts(&self) -> (String, String) {
        let (name, meaning) = self.words();
        let (names, more) = match self {
            Self::Setting(row) => (
                row.spellings().chain([row.label]).collect::<Vec<_>>().join(" "),
                row.kind.choices().join(" "),
            ),
            Self::Operation(_) => (name, String::new()),
            Self::Step(_) => (meaning.clone(), String::new()),
            Self::Key(binding, _) => (binding.hint.to_owned(), String::new()),
        };
        (names.to_lowercase(), format!("{meaning} {more}").to_lowercase())
    }
}

fn everything(app: &App, contexts: &[Context]) -> Vec<Hit> {
    let mut all: Vec<Hit> = app.offered_operations().into_iter().map(Hit::Operation).collect();
    all.extend(Step::ALL.into_iter().filter(|step| *step != Step::Cluster || app.has_cluster).map(Hit::Step));
    let steps = [
        (Context::Hosts, Step::Hosts),
        (Context::Editing, Step::Hosts),
        (Context::Review, Step::Review),
        (Context::Run, Step::Run),
    ];
    let elsewhere = steps
        .into_iter()
        .filter(|(context, _)| !contexts.contains(context))
        .map(|(context, step)| (context, Some(step)));
    for (context, step) in contexts.iter().map(|context| (*context, None)).chain(elsewhere) {
        let is_worth_listing = |binding: &&Binding| {
            !matches!(
                binding.action,
                Action::Move(_)
                    | Action::GoToStep
                    | Action::GoToReview
                    | Action::Search
                    | Action::Cancel
                    | Action::Left
                    | Action::Right
            )
        };
        all.extend(
            keys::TABLE
                .iter()
                .filter(|it| it.context == context)
                .filter(is_worth_listing)
                .map(|it| Hit::Key(it, step)),
        );
    }
    // Cilium's many settings must not crowd out those that apply.
    let has_cilium = app.document.spec().pod_network.cilium().is_some();
    let mut settings = Vec::from_iter(spec::settings());
    settings.sort_by_key(|row| row.name.starts_with("cilium_") && !has_cilium);
    all.extend(settings.into_iter().map(Hit::Setting));
    all
}

/// How well one word of a query fits; 0 for not at all.
fn fit(word: &str, (names, meaning): &(String, String)) -> u32 {
    let starts = |text: &str, word: &str| {
        text.match_indices(word).any(|(at, _)| !text[..at].ends_with(|c: char| c.is_alphanumeric()))
    };
    let name_words = || names.split(|c: char| !c.is_alphanumeric());
    let stem = ["ion", "ing", "ed", "al", "s"].iter().find_map(|end| word.strip_suffix(end));
    let stem = stem.filter(|stem| stem.len() > 3).unwrap_or(word);
    let mut synonyms =
        SYNONYMS.iter().filter(|row| row.contains(&word) || row.contains(&stem)).flat_map(|row| row.iter());
    if names.split(' ').any(|name| name == word) {
        12
    } else if name_words().any(|name| name == word) {
        10
    } else if starts(names, stem) {
        8
    } else if starts(meaning, stem) || (word.len() > 3 && names.contains(word)) {
        5
    } else if synonyms.any(|other| starts(names, other) || starts(meaning, other)) {
        3
    } else {
        u32::from(word.len() > 4 && name_words().any(|name| strsim::damerau_levenshtein(name, word) == 1))
    }
}

/// Those that fit the most words, best first. `contexts` are those of the screen that the search was opened on.
pub fn hits(app: &App, contexts: &[Context], query: &str) -> Vec<Hit> {
    let query = query.to_lowercase();
    let words: Vec<&str> = query
        .split_whitespace()
        .filter(|word| !FILLERS.contains(word) || query.trim() == *word)
        .take(8)
        .collect();
    let mut all = everything(app, contexts);
    if words.is_empty() {
        return all;
    }
    let score = |hit: &Hit| {
        let texts = hit.texts();
        let fits: Vec<u32> = words.iter().map(|word| fit(word, &texts)).collect();
        // Of two that fit equally, one with a form is the more common need.
        let is_common = !matches!(hit, Hit::Setting(row) if row.step.is_none());
        (fits.iter().filter(|fit| **fit > 0).count(), fits.iter().sum::<u32>(), is_common)
    };
    let mut scored: Vec<_> = all.drain(..).map(|hit| (score(&hit), hit)).collect();
    scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    let most = scored.first().map_or(0, |((words, ..), _)| *words).max(1);
    scored
        .into_iter()
        .take_while(|((words, ..), _)| *words == most)
        .take(MOST_HITS)
        .map(|(_, hit)| hit)
        .collect()
}
