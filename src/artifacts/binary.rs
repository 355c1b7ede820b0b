//! A component's binary, taken from its download or its image, to be asked on this machine.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Document, Stored, sandbox};

const PATIENCE: Duration = Duration::from_secs(30);
/// Several times the largest.
const LARGEST_BINARY: u64 = 1 << 30;
/// A chart with large CRDs renders to several megabytes.
const LONGEST_OUTPUT: u64 = 64 << 20;

pub struct Binary(File);

#[derive(PartialEq, Eq, Hash)]
pub struct Call {
    pub arguments: Vec<String>,
    pub input: String,
}

pub struct Output {
    pub ok: bool,
    pub stdout: String,
    pub stderr: String,
}

/// All of these block.
impl Binary {
    pub fn whole(file: &Stored) -> io::Result<Self> {
        Self::read(file.open()?)
    }

    /// From a tar archive, which may be compressed.
    pub fn in_archive(archive: &Stored, name: &str) -> io::Result<Option<Self>> {
        let mut reader = BufReader::with_capacity(1 << 16, archive.open()?);
        let is_gzip = reader.fill_buf()?.starts_with(&[0x1f, 0x8b]);
        let reader: Box<dyn Read> =
            if is_gzip { Box::new(flate2::bufread::MultiGzDecoder::new(reader)) } else { Box::new(reader) };
        for entry in tar::Archive::new(reader).entries()? {
            let entry = entry?;
            let (header, path) = (entry.header(), entry.path()?);
            let is_named = path.file_name().is_some_and(|file| file == name);
            if is_named && header.entry_type().is_file() && header.mode()? & 0o100 != 0 {
                return Self::read(entry).map(Some);
            }
        }
        Ok(None)
    }

    /// `blobs` are an image's manifests and layers, in any order.
    pub fn in_image(blobs: &[Stored], name: &str) -> io::Result<Option<Self>> {
        const LARGEST_MANIFEST: u64 = 1 << 16;
        let small = blobs.iter().filter(|blob| blob.size < LARGEST_MANIFEST);
        let documents = small.filter_map(|blob| serde_json::from_str::<Document>(&blob.text().ok()?).ok());
        let layers: Vec<_> = documents.flat_map(|document| document.layers).collect();
        for layer in layers.iter().rev() {
            let blob = blobs.iter().find(|blob| Some(blob.sha256.as_str()) == layer.sha256());
            if let Some(binary) = blob.map(|blob| Self::in_archive(blob, name)).transpose()?.flatten() {
                return Ok(Some(binary));
            }
        }
        Ok(None)
    }

    fn read(source: impl Read) -> io::Result<Self> {
        let mut file = sandbox::memory_file()?;
        io::copy(&mut source.take(LARGEST_BINARY), &mut file)?;
        Ok(Self(file))
    }

    pub fn run(&self, call: &Call) -> io::Result<Output> {
        // Confinement lasts as long as its thread.
        let confined = || sandbox::confine().and_then(|()| self.run_here(call));
        std::thread::scope(|scope| scope.spawn(confined).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// As [`Self::run`], with a path to a copy of `file` as the last argument. Other children may inherit the copy.
    pub fn run_on(&self, mut call: Call, file: &Stored) -> io::Result<Output> {
        let copy = Self::whole(file)?.0;
        rustix::io::fcntl_setfd(&copy, rustix::io::FdFlags::empty())?;
        call.arguments.push(path_of(&copy));
        self.run(&call)
    }

    /// Whether this machine can run any, which is worth knowing before one is downloaded.
    pub fn can_run() -> io::Result<()> {
        std::thread::spawn(sandbox::confine).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn run_here(&self, call: &Call) -> io::Result<Output> {
        let [mut stdin, stdout, stderr] =
            [sandbox::memory_file()?, sandbox::memory_file()?, sandbox::memory_file()?];
        stdin.write_all(call.input.as_bytes())?;
        let mut child = Command::new(path_of(&self.0))
            .args(&call.arguments)
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::from(File::open(path_of(&stdin))?))
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()?;
        let began = Instant::now();
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if began.elapsed() > PATIENCE => child.kill()?,
                None => {}
            }
            std::thread::sleep(Duration::from_millis(5));
        };
        if status.code().is_none() {
            return Err(io::Error::other(format!("it did not end by itself ({status})")));
        }
        let text = |file: &File| io::read_to_string(File::open(path_of(file))?.take(LONGEST_OUTPUT));
        Ok(Output { ok: status.success(), stdout: text(&stdout)?, stderr: text(&stderr)? })
    }
}

fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

#[cfg(target_os = "linux")]
#[cfg(test)]
mod tests {
    use super::*;
    use crate::artifacts::sha256_hex;

    fn stored(folder: &tempfile::TempDir, bytes: &[u8]) -> Stored {
        let sha256 = sha256_hex(bytes);
        let path = folder.path().join(&sha256);
        std::fs::write(&path, bytes).unwrap();
        Stored { path, offset: 0, size: bytes.len() as u64, sha256 }
    }

    fn layer(path: &str, content: &[u8]) -> Vec<u8> {
        let mut archive =
            tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none()));
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        archive.append_data(&mut header, path, content).unwrap();
        archive.into_inner().unwrap().finish().unwrap()
    }

    fn shell(binary: &Binary, script: &str) -> Output {
        binary.run(&Call { arguments: vec!["-c".into(), script.into()], input: "given\n".into() }).unwrap()
    }

    #[test]
    fn the_binary_of_the_topmost_layer_runs_with_its_input_and_without_our_environment() {
        let folder = tempfile::tempdir().unwrap();
        let layers = [
            layer("bin/tool", b"replaced"),
            layer("bin/tool", &std::fs::read("/bin/sh").unwrap()),
            layer("x", b""),
        ];
        let mut blobs: Vec<Stored> = layers.iter().map(|layer| stored(&folder, layer)).collect();
        let describe = |blob: &Stored| serde_json::json!({"mediaType": "l", "size": 1, "digest": format!("sha256:{}", blob.sha256)});
        let manifest = serde_json::json!({"layers": blobs.iter().map(describe).collect::<Vec<_>>()});
        blobs.push(stored(&folder, manifest.to_string().as_bytes()));

        assert!(Binary::in_image(&blobs, "other").unwrap().is_none());
        let binary = Binary::in_image(&blobs, "tool").unwrap().unwrap();
        let output = shell(&binary, r#"read -r line </dev/stdin; echo "$line$HOME"; echo no >&2; exit 3"#);
        assert_eq!((output.ok, output.stdout.as_str(), output.stderr.as_str()), (false, "given\n", "no\n"));
    }

    #[test]
    fn a_binary_reaches_neither_the_operators_files_nor_a_socket() {
        let folder = tempfile::tempdir().unwrap();
        let own = stored(&folder, &std::fs::read("/bin/bash").unwrap());
        let binary = Binary::whole(&own).unwrap();
        let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        assert!(shell(&binary, "true </proc/version").ok);
        for script in [
            format!("true <{}", own.path.display()),
            format!("true >{}/new", folder.path().display()),
            format!("true >/dev/udp/127.0.0.1/{}", socket.local_addr().unwrap().port()),
        ] {
            assert!(shell(&binary, &script).stderr.contains("Permission denied"), "{script}");
        }
        assert!(own.is_intact().unwrap(), "the caller is not confined");
    }
}
