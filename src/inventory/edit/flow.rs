//! Changes inside YAML's `{ }` and `[ ]`, and so inside JSON.

use std::ops::Range;

use super::yaml::{Editor, Pair, Slot, runs};
use super::yaml_text;
use crate::inventory::encoding::line_start;
use crate::inventory::node::{Map, Node};
use crate::inventory::yaml::syntax::Form;

impl<'a> Editor<'a> {
    /// What goes between entries: a new line if the one at `at` has a line of its own.
    fn separator(&self, at: usize) -> String {
        let before = &self.text[line_start(self.text, at)..at];
        if before.trim().is_empty() { format!(",\n{before}") } else { ", ".into() }
    }

    fn extent(&self, map: Slot<'a>, pair: &'a Pair<'a>) -> Range<usize> {
        let slot = self.slot(map, pair);
        pair.0.span.start..slot.lead.map_or(pair.0.span.end, |_| self.end(slot))
    }

    pub fn insert_in_flow(&mut self, map: Slot<'a>, entries: &Map) -> Option<()> {
        let pairs = yaml_text::flow_pairs(entries, map.inner_style());
        match map.pairs().last().map(|last| self.extent(map, last)) {
            Some(last) => self.splices.insert(
                last.end,
                self.after_colon(last.end).to_owned() + &self.separator(last.start) + &pairs,
            ),
            None => self.splices.insert(map.value.span.start + 1, pairs),
        }
        Some(())
    }

    /// Ansible's YAML reader takes `a:,` for an error.
    fn after_colon(&self, at: usize) -> &'static str {
        if self.text[..at].ends_with(':') { " " } else { "" }
    }

    pub fn remove_from_flow(&mut self, map: Slot<'a>, is_meant: impl Fn(&Pair<'a>) -> bool) -> Option<()> {
        let extents: Vec<_> =
            map.pairs().iter().map(|pair| (self.extent(map, pair), is_meant(pair))).collect();
        self.remove_extents(&extents);
        Some(())
    }

    /// Each entry goes with the comma after it, or, if none is kept after it, with the comma before.
    fn remove_extents(&mut self, extents: &[(Range<usize>, bool)]) {
        let kept = extents.iter().rposition(|(_, goes)| !goes);
        for pair in extents[..kept.map_or(0, |last| last + 1)].windows(2).filter(|pair| pair[0].1) {
            self.splices.replace(pair[0].0.start..pair[1].0.start, "");
        }
        match (kept, extents) {
            (Some(at), [.., (last, true)]) => {
                self.splices.replace(extents[at].0.end..last.end, self.after_colon(extents[at].0.end))
            }
            (None, [(first, _), ..]) => {
                let rest = &self.text[extents[extents.len() - 1].0.end..];
                let rest = rest.trim_start().strip_prefix(',').unwrap_or(rest);
                self.splices.replace(first.start..self.text.len() - rest.len(), "");
            }
            _ => {}
        }
    }

    pub fn update_flow_list(&mut self, list: Slot<'a>, old: &[Node], new: &[Node]) -> Option<()> {
        let Form::List { items, .. } = &list.value.form else { return None };
        (!items.is_empty()
            && items.len() == old.len()
            && items.iter().all(|item| item.anchor == 0 && item.tag.is_none()))
        .then_some(())?;
        let style = list.inner_style();
        let mut extents: Vec<_> = items.iter().map(|item| (item.span.clone(), false)).collect();
        for (removed, added) in runs(old, new) {
            for (from, to) in removed.clone().zip(added.clone()) {
                self.update(
                    Slot { value: &items[from], lead: None, indent: 0, style },
                    Some(&old[from]),
                    &new[to],
                )?;
            }
            extents[removed.clone()].iter_mut().skip(added.len()).for_each(|(_, goes)| *goes = true);
            for item in new[added].iter().skip(removed.len()).map(|item| yaml_text::inline(item, style, None))
            {
                match removed.end.checked_sub(1).map(|last| &items[last].span) {
                    Some(last) => self.splices.insert(last.end, self.separator(last.start) + &item),
                    None => {
                        self.splices.insert(items[0].span.start, item + &self.separator(items[0].span.start))
                    }
                }
            }
        }
        self.remove_extents(&extents);
        Some(())
    }
}
