//! The inventory being edited: its text, what that means, and its history.

use std::path::Path;
use std::sync::Arc;

use crate::finding::{Finding, Place};
use crate::inventory::{Inventory, Workspace};
use crate::ops::{self, Options};
use crate::secret::Secret;
use crate::spec::{self, Field, Setting, Spec};

const UNDO_DEPTH: usize = 500;

/// One state of the files with its meaning. Two are the same state if they are the same `Arc`.
pub struct Reading {
    pub workspace: Workspace,
    pub findings: Vec<Finding>,
    /// While a file does not parse, the last meaning that the files had.
    meaning: Arc<(Inventory, Spec)>,
    broken: bool,
}

impl Reading {
    pub fn followed_by(&self, workspace: Workspace, options: &Options) -> Arc<Self> {
        let review = ops::review(&workspace, options);
        let meaning = review.inventory.zip(review.spec).map(Arc::new);
        let broken = meaning.is_none();
        let meaning = meaning.unwrap_or_else(|| self.meaning.clone());
        Arc::new(Self { workspace, findings: review.findings, meaning, broken })
    }

    pub fn is_broken(&self) -> bool {
        self.broken
    }

    /// `None` for a host that the files do not have.
    pub fn field(&self, setting: &'static Setting, host: Option<&str>) -> Option<Field> {
        let (inventory, spec) = &*self.meaning;
        host.is_none_or(|host| inventory.has_host(host)).then(|| Field::new(inventory, spec, setting, host))
    }
}

pub struct Document {
    pub options: Options,
    reading: Arc<Reading>,
    /// The texts of a new inventory, which are not worth a question when they are dropped.
    blank: Option<Arc<Reading>>,
    open: bool,
    /// Those that were typed, for when the files are read again.
    vault_passwords: Vec<Secret>,
    undo: Vec<Workspace>,
    redo: Vec<Workspace>,
}

impl Document {
    /// An empty inventory that stands in until [`Self::open`].
    pub fn new(options: Options) -> Option<Self> {
        let workspace = Workspace::new_empty(".");
        let inventory = workspace.inventory().ok()?;
        let spec = spec::read(&inventory, &spec::Overrides::default()).0;
        let meaning = Arc::new((inventory, spec));
        let reading = Arc::new(Reading { workspace, findings: Vec::new(), meaning, broken: false });
        Some(Self {
            options,
            blank: Some(reading.clone()),
            reading,
            open: false,
            vault_passwords: Vec::new(),
            undo: Vec::new(),
            redo: Vec::new(),
        })
    }

    pub fn open(&mut self, mut workspace: Workspace, is_new: bool) {
        self.vault_passwords.iter().for_each(|password| workspace.add_vault_password(password.clone()));
        self.open = true;
        self.undo.clear();
        self.redo.clear();
        self.show(workspace);
        self.blank = is_new.then(|| self.reading.clone());
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    pub fn reading(&self) -> &Arc<Reading> {
        &self.reading
    }

    pub fn workspace(&self) -> &Workspace {
        &self.reading.workspace
    }

    pub fn inventory(&self) -> &Inventory {
        &self.reading.meaning.0
    }

    pub fn spec(&self) -> &Spec {
        &self.reading.meaning.1
    }

    pub fn findings(&self) -> &[Finding] {
        &self.reading.findings
    }

    pub fn is_broken(&self) -> bool {
        self.reading.broken
    }

    /// The finding that asks for a vault password, if there is one.
    pub fn locked(&self) -> Option<&Finding> {
        self.findings().iter().find(|finding| finding.id.starts_with("vault-password-"))
    }

    pub fn is_unsaved(&self) -> bool {
        self.workspace().is_dirty()
            && !self.blank.as_ref().is_some_and(|blank| Arc::ptr_eq(blank, &self.reading))
    }

    pub fn fields(&self, step: spec::Step, host: Option<&str>) -> Vec<Field> {
        spec::fields(self.inventory(), self.spec(), step, host)
    }

    pub fn field(&self, setting: &'static Setting, host: Option<&str>) -> Option<Field> {
        self.reading.field(setting, host)
    }

    /// Of the first file.
    pub fn name(&self) -> String {
        self.workspace().files().first().map(|path| self.short_path(path)).unwrap_or_default()
    }

    pub fn short_path(&self, path: &Path) -> String {
        path.strip_prefix(self.workspace().dir()).unwrap_or(path).display().to_string()
    }

    pub fn short_place(&self, place: &Place) -> String {
        format!("{}:{}", self.short_path(&place.file), place.line)
    }

    /// Reads `workspace` in the place of the current one, as part of the last undo step.
    fn show(&mut self, workspace: Workspace) {
        self.reading = self.reading.followed_by(workspace, &self.options);
    }

    /// Earlier states get the password too, so that undoing does not lock the vault again.
    pub fn unlock(&mut self, password: Secret) {
        let mut workspace = self.workspace().clone();
        for each in self.undo.iter_mut().chain(&mut self.redo).chain([&mut workspace]) {
            each.add_vault_password(password.clone());
        }
        self.vault_passwords.push(password);
        self.show(workspace);
    }

    pub fn restore(&mut self, reading: Arc<Reading>) {
        self.reading = reading;
    }

    /// Begins an undo step that leads back to `before`.
    pub fn remember(&mut self, before: Workspace) {
        if self.undo.len() == UNDO_DEPTH {
            self.undo.remove(0);
        }
        self.undo.push(before);
        self.redo.clear();
    }

    pub fn can_undo(&self) -> bool {
        !self.undo.is_empty()
    }

    pub fn can_redo(&self) -> bool {
        !self.redo.is_empty()
    }

    /// The texts to go back to.
    pub fn undo(&mut self) -> Option<Workspace> {
        self.undo.pop().inspect(|_| self.redo.push(self.reading.workspace.clone()))
    }

    pub fn redo(&mut self) -> Option<Workspace> {
        self.redo.pop().inspect(|_| self.undo.push(self.reading.workspace.clone()))
    }
}
