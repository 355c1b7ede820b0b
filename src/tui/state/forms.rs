//! Which fields the form in view has.

use super::{App, Dialog, Kind, Step};
use crate::edit::Edit;
use crate::spec::{self, Field, SOURCE_KIND, Setting, setting};

/// The fields of each source, in the order in which a source is recognised from what is set.
const SOURCES: [(&str, &[&Setting]); 4] = [
    ("bundle", &[setting::KEELWRIGHT_BUNDLE]),
    (
        "mirror",
        &[
            setting::KEELWRIGHT_FILE_MIRROR,
            setting::KEELWRIGHT_REGISTRY_MIRROR,
            setting::KEELWRIGHT_MIRROR_USER,
            setting::KEELWRIGHT_MIRROR_PASSWORD,
            setting::KEELWRIGHT_CA_FILE,
        ],
    ),
    (
        "proxy",
        &[
            setting::HTTPS_PROXY,
            setting::ADDITIONAL_NO_PROXY,
            setting::KEELWRIGHT_PROXY_USER,
            setting::KEELWRIGHT_PROXY_PASSWORD,
            setting::KEELWRIGHT_CA_FILE,
        ],
    ),
    ("internet", &[setting::KEELWRIGHT_CA_FILE]),
];

impl App {
    /// The host whose own form is open.
    pub fn form_host(&self) -> Option<&str> {
        self.dialogs.iter().rev().find_map(Dialog::host)
    }

    /// The form in view: a dialog's, or the step's.
    pub fn fields(&self) -> Vec<Field> {
        let dialog = self.dialogs.iter().rev().find(|dialog| matches!(dialog.kind, Kind::Form { .. }));
        match dialog.map(|dialog| &dialog.kind) {
            Some(Kind::Form { host, only }) => self.dialog_fields(host.as_deref(), *only),
            _ => self.step_fields(self.step),
        }
    }

    pub fn selected_field(&self) -> Option<Field> {
        self.dialogs.last().map_or(&self.form_cursor, |dialog| &dialog.cursor).of(&self.fields()).cloned()
    }

    pub fn step_fields(&self, step: Step) -> Vec<Field> {
        let mut fields = step.form().map(|form| self.document.fields(form, None)).unwrap_or_default();
        if step == Step::Sources {
            fields = self.of_source(fields);
        }
        self.with_pending_values(fields)
    }

    /// One setting, or else all of the host's own.
    pub fn dialog_fields(&self, host: Option<&str>, only: Option<&'static Setting>) -> Vec<Field> {
        let forms = [spec::Step::Hosts, spec::Step::Access].into_iter();
        let of_host =
            forms.flat_map(|form| self.document.fields(form, host)).filter(|field| field.setting.per_host);
        self.with_pending_values(match only {
            Some(setting) => self.document.field(setting, host).into_iter().collect(),
            None => of_host.collect(),
        })
    }

    pub fn source(&self) -> &'static str {
        let (spec, supply) = (self.document.spec(), &self.document.spec().supply);
        let has_mirror =
            !spec.runtime.registries.is_empty() || supply.dl_k8s_io_url != setting::DL_K8S_IO_URL.default;
        let in_use = [self.bundle().is_some(), has_mirror, supply.proxy.https.is_some(), true];
        let first = SOURCES.iter().zip(in_use).find(|(_, in_use)| *in_use).map(|((name, _), _)| *name);
        self.source.or(first).unwrap_or_default()
    }

    pub fn bundle(&self) -> Option<&std::path::Path> {
        self.document.options.bundle.as_deref().or(self.document.spec().supply.bundle.as_deref())
    }

    /// The chosen source's fields, and those of any other that are set, as they still apply.
    fn of_source(&self, mut fields: Vec<Field>) -> Vec<Field> {
        let source = self.source();
        let own = SOURCES.iter().find(|(name, _)| *name == source).map_or(&[][..], |(_, rows)| rows);
        fields.retain(|field| field.value.is_some() || own.contains(&field.setting));
        fields.sort_by_key(|field| !own.contains(&field.setting));
        for field in fields.iter_mut().filter(|field| field.setting == setting::KEELWRIGHT_BUNDLE) {
            field.default.extend(self.document.options.bundle.iter().map(|path| path.display().to_string()));
        }
        if let Some(mut choice) = self.document.field(SOURCE_KIND, None) {
            choice.value = Some(source.to_owned());
            fields.insert(0, choice);
        }
        fields
    }

    fn with_pending_values(&self, mut fields: Vec<Field>) -> Vec<Field> {
        for edit in self.pending_edits() {
            let (name, value) = match edit {
                Edit::SetVar { name, value, .. } if value.is_boolean() => (name, Some(value.to_string())),
                Edit::SetVar { name, value, .. } if value.is_string() => {
                    (name, value.as_str().map(str::to_owned))
                }
                Edit::UnsetVar { name, .. } => (name, None),
                _ => continue,
            };
            if let Some(field) = fields.iter_mut().find(|field| field.name == name) {
                field.value = value;
            }
        }
        fields
    }
}
