//! Finds and loads the files that the command line points at.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::document::{self, File};
use super::encoding::{self, Encoding};
use super::fault::Fault;
use super::node::Map;
use super::{extra, limits, secrecy};
use crate::finding::Finding;
use crate::secret::Secret;

pub const GROUP_VARS: &str = "group_vars";
pub const HOST_VARS: &str = "host_vars";
const VIYA_VARS: &str = "ansible-vars.yaml";

/// What Ansible passes over in a folder given with `-i`.
const SKIPPED_NAMES: [&str; 3] = [GROUP_VARS, HOST_VARS, "vars_plugins"];
const SKIPPED_ENDINGS: [&str; 12] =
    [".pyc", ".pyo", ".swp", ".bak", "~", ".rpm", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry"];

/// Kubespray keeps these beside an inventory. Ansible takes each key in `credentials` for a host's name.
const KUBESPRAY_FOLDERS: [&str; 3] = ["artifacts", "credentials", "patches"];

/// What else lies at the top of a repository, without an ending to tell it by.
const PROJECT_FILES: [&str; 9] = [
    "changelog",
    "copying",
    "dockerfile",
    "jenkinsfile",
    "licence",
    "license",
    "makefile",
    "readme",
    "vagrantfile",
];

#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Each `-i`: a file, a folder, or host names with commas.
    pub inventories: Vec<PathBuf>,
    /// Each `-e`: `key=value`, JSON, or `@file`.
    pub extra_vars: Vec<String>,
    pub vault_passwords: Vec<Secret>,
}

/// The inventory in `dir` or in its `inventory` folder, by the names that people give one.
pub fn discover(dir: &Path) -> Option<PathBuf> {
    let dir = if dir == Path::new(".") { Path::new("") } else { dir };
    let names = ["hosts.yaml", "hosts.yml", "inventory.ini", "hosts.ini", "inventory.yaml", "inventory.yml"];
    let names = names.into_iter().chain(["inventory", "hosts", "inventory.cfg"]);
    [dir.to_owned(), dir.join("inventory")]
        .iter()
        .find_map(|dir| names.clone().map(|name| dir.join(name)).find(|path| path.is_file()))
}

pub type Files = BTreeMap<Arc<Path>, Arc<File>>;

#[derive(Clone)]
pub enum Source {
    /// A `stray` file was found in a folder and is unlikely to be meant as an inventory, so it may fail.
    File {
        path: Arc<Path>,
        stray: bool,
    },
    HostList(Arc<Path>),
}

#[derive(Clone)]
pub enum Extra {
    File(Arc<Path>),
    Given(Arc<Map>),
}

/// The part that each file plays. Edits never change it.
#[derive(Clone, Default)]
pub struct Layout {
    pub sources: Vec<Source>,
    /// Folders that may hold `group_vars` and `host_vars`, weakest first.
    pub bases: Vec<PathBuf>,
    /// Folders directly inside those two. Even an empty one hides a file of the same name.
    pub vars_folders: Vec<PathBuf>,
    /// The `group_vars` and `host_vars` of the project around an inventory, which only its playbooks get.
    pub playbook_vars: Vec<PathBuf>,
    pub viya_vars: Option<Arc<Path>>,
    pub extra: Vec<Extra>,
}

pub fn load(sources: &Sources) -> Result<(Layout, Files), Vec<Finding>> {
    let mut loader = Loader { vault_passwords: sources.vault_passwords.clone(), ..Loader::default() };
    let mut errors: Vec<Finding> =
        sources.inventories.iter().filter_map(|path| loader.source(path).err()).collect();
    errors.extend(sources.extra_vars.iter().filter_map(|argument| loader.extra(argument).err()));
    loader.layout.playbook_vars = playbook_vars(&loader.layout.bases);
    if errors.is_empty() && loader.layout.sources.is_empty() {
        errors.push(Finding::error("inventory-unreadable", "there is no inventory file to read").fix(
            "name one with -i; in a directory, Ansible passes over names that end in .cfg, .txt or .bak",
        ));
    }
    if errors.is_empty() { Ok((loader.layout, loader.files)) } else { Err(errors) }
}

/// Only what `-e` gives, for an inventory that does not exist yet.
pub fn load_extra(sources: &Sources) -> Result<(Vec<Extra>, Files), Finding> {
    let mut loader = Loader::default();
    sources.extra_vars.iter().try_for_each(|argument| loader.extra(argument))?;
    Ok((loader.layout.extra, loader.files))
}

#[derive(Default)]
struct Loader {
    layout: Layout,
    files: Files,
    bytes: usize,
    entries: usize,
    vault_passwords: Vec<Secret>,
}

impl Loader {
    fn source(&mut self, path: &Path) -> Result<(), Finding> {
        let base = match fs::metadata(path) {
            Err(_) if path.to_string_lossy().contains(',') => {
                self.layout.sources.push(Source::HostList(path.into()));
                return Ok(());
            }
            Err(error) => return Err(unreadable(path, &error)),
            Ok(metadata) if metadata.is_dir() => {
                self.folder(path, 0)?;
                path
            }
            Ok(_) => {
                self.inventory_file(path, false)?;
                path.parent().unwrap_or(path)
            }
        };
        let viya_vars = base.join(VIYA_VARS);
        if viya_vars.is_file() {
            self.layout.viya_vars = Some(self.file(&viya_vars)?);
        }
        self.layout.bases.retain(|known| known != base);
        self.layout.bases.push(base.to_owned());
        for folder in [GROUP_VARS, HOST_VARS].map(|name| base.join(name)) {
            if folder.is_dir() {
                self.vars_folder(&folder, 0)?;
            }
        }
        Ok(())
    }

    fn folder(&mut self, folder: &Path, depth: usize) -> Result<(), Finding> {
        for (name, path) in self.entries(folder, depth)? {
            let name = name.as_str();
            if SKIPPED_NAMES.contains(&name)
                || SKIPPED_ENDINGS.iter().any(|end| name.ends_with(end))
                || name == VIYA_VARS
            {
                continue;
            }
            if path.is_dir() && !KUBESPRAY_FOLDERS.contains(&name) {
                self.folder(&path, depth + 1)?;
            } else if path.is_file() && !self.holds_a_secret(name, &path) {
                let is_usual =
                    document::has_yaml_name(&path) || name.ends_with(".ini") || name.ends_with(".toml");
                let file = self.file(&path)?;
                let text = self.files.get(&file).and_then(|file| file.text.as_deref().ok());
                let is_foreign = PROJECT_FILES.contains(&&*name.to_lowercase())
                    || text.is_some_and(is_manifest_or_playbook);
                self.inventory_file(&path, is_foreign || !is_usual)?;
            }
        }
        Ok(())
    }

    /// A password alone in a file would be read as a host's name, and so be shown.
    fn holds_a_secret(&self, name: &str, path: &Path) -> bool {
        read_text(path).is_ok_and(|(text, _)| {
            let text = text.trim();
            let is_one_word = !text.contains(char::is_whitespace) && !text.starts_with(['{', '[']);
            text.starts_with("-----BEGIN ")
                || is_one_word && (secrecy::is_secret_name(name) || name.ends_with(".creds"))
                || self.vault_passwords.iter().any(|password| password.expose().trim() == text)
        })
    }

    fn vars_folder(&mut self, folder: &Path, depth: usize) -> Result<(), Finding> {
        for (name, path) in self.entries(folder, depth)? {
            // At the top a name is a host's or a group's, and may have dots of its own.
            if path.is_dir() && (depth == 0 || path.extension().is_none()) {
                self.vars_folder(&path, depth + 1)?;
                self.layout.vars_folders.extend((depth == 0).then_some(path));
            } else if path.is_file() && !name.ends_with('~') && (depth == 0 || document::has_yaml_name(&path))
            {
                self.file(&path)?;
            }
        }
        Ok(())
    }

    /// Sorted, and without hidden names.
    fn entries(&mut self, folder: &Path, depth: usize) -> Result<Vec<(String, PathBuf)>, Finding> {
        let too_large = |what, limit| Err(Fault::too_large(1, what, limit).error(&folder.into()));
        if depth > limits::NESTING {
            return too_large("directories are nested too deeply", limits::NESTING);
        }
        let mut entries = Vec::new();
        for entry in fs::read_dir(folder).map_err(|error| unreadable(folder, &error))? {
            let entry = entry.map_err(|error| unreadable(folder, &error))?;
            self.entries += 1;
            if self.entries > limits::FILES {
                return too_large("the inventory's directories hold too many files", limits::FILES);
            }
            entries.push((entry.file_name().to_string_lossy().into_owned(), entry.path()));
        }
        entries.retain(|(name, _)| !name.starts_with('.'));
        entries.sort();
        Ok(entries)
    }

    fn inventory_file(&mut self, path: &Path, stray: bool) -> Result<(), Finding> {
        let path = self.file(path)?;
        let is_script = self
            .files
            .get(&path)
            .is_some_and(|file| file.text.as_ref().is_ok_and(|text| text.starts_with("#!")))
            && fs::metadata(&path).is_ok_and(|metadata| metadata.permissions().mode() & 0o111 != 0);
        if is_script {
            let refusal = document::unsupported(1, "a script, which is never run");
            self.files.insert(path.clone(), File::new(Err(refusal), Encoding::Utf8));
        }
        self.layout.sources.push(Source::File { path, stray });
        Ok(())
    }

    fn extra(&mut self, argument: &str) -> Result<(), Finding> {
        let extra = match argument.strip_prefix('@').map(Path::new) {
            Some(path) => {
                fs::metadata(path).map_err(|error| unreadable(path, &error))?;
                let viya_vars = self.layout.viya_vars.as_deref().and_then(|path| path.canonicalize().ok());
                if viya_vars.is_some() && viya_vars == path.canonicalize().ok() {
                    self.layout.viya_vars.take().map(|viya_vars| self.files.remove(&viya_vars));
                }
                Extra::File(self.file(path)?)
            }
            None => Extra::Given(extra::parse(argument)?),
        };
        self.layout.extra.push(extra);
        Ok(())
    }

    /// A file that cannot be read is an error only once something needs it.
    fn file(&mut self, path: &Path) -> Result<Arc<Path>, Finding> {
        let path: Arc<Path> = path.into();
        if !self.files.contains_key(&path) {
            let file = match read_text(&path) {
                Ok((text, encoding)) => {
                    self.bytes += text.len();
                    File::new(Ok(text.into()), encoding)
                }
                Err(fault) => File::new(Err(fault), Encoding::Utf8),
            };
            self.files.insert(path.clone(), file);
        }
        if self.bytes > limits::TOTAL_BYTES {
            return Err(Fault::too_large(
                1,
                "the inventory's files have too many bytes",
                limits::TOTAL_BYTES,
            )
            .error(&path));
        }
        Ok(path)
    }
}

fn is_manifest_or_playbook(text: &str) -> bool {
    let starts = ["apiVersion:", "- hosts:", "- name:", "- import_playbook:", "- src:", "collections:"];
    text.lines().any(|line| starts.iter().any(|start| line.starts_with(start)))
}

/// The entries of the folders of variables beside `inventory/` or `inventories/`, unless those are read.
fn playbook_vars(bases: &[PathBuf]) -> Vec<PathBuf> {
    let real = |path: &Path| Path::new(".").join(path).canonicalize().ok();
    let is_inventories =
        |folder: &&Path| folder.file_name().is_some_and(|name| name == "inventory" || name == "inventories");
    let projects: BTreeSet<PathBuf> = bases
        .iter()
        .filter_map(|base| Some(real(base)?.ancestors().take(2).find(is_inventories)?.parent()?.to_owned()))
        .collect();
    let mut entries = Vec::new();
    for (project, name) in projects.iter().flat_map(|project| [(project, GROUP_VARS), (project, HOST_VARS)]) {
        let found = fs::read_dir(project.join(name)).into_iter().flatten().flatten().take(limits::FILES);
        entries.extend(found.map(|entry| entry.path()).filter(|path| {
            let entry = Path::new(name).join(path.file_name().unwrap_or_default());
            bases.iter().all(|base| real(&base.join(&entry)) != real(path))
        }));
    }
    entries.sort();
    entries
}

pub fn read_text(path: &Path) -> Result<(String, Encoding), Fault> {
    let unreadable = |message, fix| Fault::new("inventory-unreadable", 1, message, fix);
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            unreadable(format!("this file cannot be read: {error}"), "check its name and permissions")
        })?;
    if bytes.len() > limits::FILE_BYTES {
        return Err(Fault::too_large(1, "the file has too many bytes", limits::FILE_BYTES));
    }
    encoding::decode(bytes).ok_or_else(|| unreadable("this file is not text".into(), "save it as UTF-8"))
}

fn unreadable(path: &Path, error: &io::Error) -> Finding {
    Finding::error("inventory-unreadable", format!("{} cannot be read: {error}", path.display()))
        .fix("check the path and its permissions")
}
