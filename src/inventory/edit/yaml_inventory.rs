//! Finds hosts and groups in the text of a YAML inventory, and changes them there.

use std::sync::Arc;

use super::editor::{InventoryEditor, Mention, lines_of};
use super::yaml::{Editor, Pair, Slot, quote_of, scalar_text, single};
use super::yaml_text::{self, Style};
use crate::inventory::encoding::{line_end, line_start};
use crate::inventory::hostnames;
use crate::inventory::node::{Entry, Kind, Map, Name, Node};
use crate::inventory::yaml::syntax::Form;

/// An empty mapping is written as nothing, as inventories do.
fn mapping(map: impl Into<Arc<Map>>) -> Node {
    let map = map.into();
    Node { line: 0, kind: if map.is_empty() { Kind::Null } else { Kind::Map(map) } }
}

impl<'a> Editor<'a> {
    /// Every place at which the group is written, in order.
    fn sites(&self, group: &str) -> Vec<Slot<'a>> {
        let mut sites = Vec::new();
        self.root.into_iter().for_each(|root| self.find_sites(root, group, &mut sites));
        sites
    }

    fn find_sites(&self, groups: Slot<'a>, group: &str, sites: &mut Vec<Slot<'a>>) {
        for pair in groups.pairs() {
            let site = self.slot(groups, pair);
            sites.extend((scalar_text(&pair.0) == Some(group)).then_some(site));
            self.child(site, "children")
                .into_iter()
                .for_each(|children| self.find_sites(children, group, sites));
        }
    }

    /// The group's `hosts`, `children` or `vars`, wherever they are written.
    fn sections(&self, group: &str, section: &str) -> Vec<Slot<'a>> {
        self.sites(group).into_iter().filter_map(|site| self.child(site, section)).collect()
    }

    /// The mapping of hosts that holds the mention, and its entry there.
    fn entry(&self, mention: &Mention) -> Option<(Slot<'a>, &'a Pair<'a>)> {
        let is_it = |pair: &&Pair| {
            pair.0.line == mention.line
                && scalar_text(&pair.0).is_some_and(|pattern| {
                    hostnames::covers(pattern, &mention.host)
                        && hostnames::is_range(pattern) == mention.is_range
                })
        };
        let mut sections = self.sections(&mention.group, "hosts").into_iter();
        sections.find_map(|hosts| Some((hosts, hosts.pairs().iter().rfind(is_it)?)))
    }

    /// `hosts: name`, which Ansible takes for one host.
    fn lone_name(&self, mention: &Mention) -> Option<Slot<'a>> {
        let mut sections = self.sections(&mention.group, "hosts").into_iter();
        sections.find(|hosts| scalar_text(hosts.value) == Some(&*mention.host))
    }

    /// Adds to the last section of the kind that has members, making the section or the group if need be.
    fn add(&mut self, group: &str, section: &str, entries: Map) -> Option<()> {
        let sections = self.sections(group, section);
        if let Some(slot) = sections.iter().max_by_key(|slot| !slot.pairs().is_empty()) {
            let lone = scalar_text(slot.value)
                .filter(|text| !matches!(crate::inventory::yaml::scalar::resolve(text), Kind::Null));
            let lone = lone.map(|name| single(name, mapping(Map::default()))).unwrap_or_default();
            return self.insert(*slot, lone.into_iter().chain(entries).collect());
        }
        let sections = single(section, mapping(entries));
        if let Some(site) = self.sites(group).into_iter().min_by_key(|site| site.pairs().is_empty()) {
            return self.insert(site, sections);
        }
        match self.root.and_then(|root| self.child(self.child(root, "all")?, "children")) {
            Some(children) if group != "all" => self.insert(children, single(group, mapping(sections))),
            _ => self.set_top(group, None, Some(&mapping(sections))),
        }
    }
}

impl InventoryEditor for Editor<'_> {
    fn isolate(&mut self, mention: &Mention) -> Option<()> {
        let Some((hosts, pair)) = self.entry(mention) else { return Some(()) };
        let (key, slot) = (&pair.0, self.slot(hosts, pair));
        let (between, end) = match slot.style {
            Style::Block => (format!("\n{:1$}", "", slot.indent), line_end(self.text, self.end(slot))),
            _ => (" , ".to_owned(), slot.lead.map_or(key.span.end, |_| self.end(slot))),
        };
        // An anchor may be written only once.
        (slot.value.anchor == 0 && slot.pairs().iter().all(|pair| pair.1.anchor == 0)).then_some(())?;
        let rest = lines_of(&self.text[key.span.end..end]).collect::<Vec<_>>().join("\n");
        let patterns = hostnames::isolate(scalar_text(key)?, &mention.host)?;
        let entries: Vec<String> = patterns
            .iter()
            .map(|pattern| yaml_text::text(pattern, slot.style, quote_of(key)) + &rest)
            .collect();
        self.splices.replace(key.span.start..end, entries.join(&between));
        Some(())
    }

    fn rename(&mut self, mention: &Mention, to: &str) -> Option<()> {
        let (name, style) = match (self.entry(mention), self.lone_name(mention)) {
            (Some((hosts, (key, _))), _) => (key, hosts.inner_style()),
            (None, Some(lone)) => (lone.value, lone.style),
            (None, None) => return Some(()),
        };
        let pattern =
            if mention.has_port { hostnames::renamed(scalar_text(name)?, to) } else { to.to_owned() };
        self.splices.replace(name.span.clone(), yaml_text::text(&pattern, style, quote_of(name)));
        Some(())
    }

    fn remove(&mut self, mention: &Mention) -> Option<()> {
        match (self.entry(mention), self.lone_name(mention)) {
            (Some((hosts, (key, _))), _) => {
                Editor::remove(self, hosts, |pair| scalar_text(&pair.0) == scalar_text(key))
            }
            (None, Some(lone)) => self.replace(lone, &mapping(Map::default())),
            (None, None) => Some(()),
        }
    }

    fn copy_to_all(&mut self, mention: &Mention) -> Option<()> {
        let all = self
            .sections("all", "hosts")
            .pop()
            .filter(|all| matches!(all.value.form, Form::Map { flow: false, .. }));
        let entry = self.entry(mention);
        match (all, entry.map(|(hosts, pair)| (&pair.0, self.slot(hosts, pair)))) {
            (Some(all), Some((key, slot))) if slot.style == Style::Block => {
                let indent = self.column(all.pairs().first()?.0.span.start);
                let written =
                    &self.text[line_start(self.text, key.span.start)..line_end(self.text, self.end(slot))];
                let moved = lines_of(written).map(|line| match line.strip_prefix(&" ".repeat(slot.indent)) {
                    Some(line) => format!("{:indent$}{line}", ""),
                    None => line.to_owned(),
                });
                self.insert_lines(all, moved.collect())
            }
            _ => {
                let pattern = entry.and_then(|(_, (key, _))| scalar_text(key)).unwrap_or(&mention.host);
                self.add("all", "hosts", single(pattern, mapping(mention.vars.clone())))
            }
        }
    }

    fn set_host_var(&mut self, mention: &Mention, name: &str, new: Option<&Node>) -> Option<()> {
        let vars = || new.map(|new| mapping(single(name, new.clone())));
        let Some((hosts, pair)) = self.entry(mention) else {
            return self.replace(self.lone_name(mention)?, &mapping(single(&mention.host, vars()?)));
        };
        match self.slot(hosts, pair) {
            Slot { lead: None, style, .. } => self
                .splices
                .insert(pair.0.span.end, format!(": {}", yaml_text::inline(&vars()?, style, None))),
            host => self.set(host, name, mention.vars.get(name).map(|entry| &entry.node), new)?,
        }
        Some(())
    }

    fn set_group_var(
        &mut self,
        group: &str,
        name: &str,
        old: Option<&Node>,
        new: Option<&Node>,
    ) -> Option<()> {
        let sections = self.sections(group, "vars");
        let Some(new) = new else {
            return sections.into_iter().try_for_each(|vars| self.set(vars, name, None, None));
        };
        match sections.into_iter().rev().find_map(|vars| self.child(vars, name)) {
            Some(slot) => self.update(slot, old, new),
            None => self.add(group, "vars", single(name, new.clone())),
        }
    }

    fn add_hosts(&mut self, group: &str, hosts: &[(Name, Arc<Map>)]) -> Option<()> {
        self.add(
            group,
            "hosts",
            hosts.iter().map(|(name, vars)| (name.clone(), Entry::new(mapping(vars.clone())))).collect(),
        )
    }

    fn add_child(&mut self, parent: &str, child: &str) -> Option<()> {
        self.add(parent, "children", single(child, mapping(Map::default())))
    }

    fn lists_all(&self) -> bool {
        !self.sections("all", "hosts").is_empty()
    }
}
