//! Uploads that carry on from the last byte that arrived, in this run or the next.

use std::time::Duration;

use super::input::Input;
use super::reconnect::Outage;
use super::{Error, Link, Output, Script};

/// The status with which `upload.sh` says that the host has another number of bytes than we took it to.
const OTHER_OFFSET: i32 = 76;
/// Also covers what a script does with the upload, such as unpacking images, once it has all arrived.
const STALL_SECONDS: u64 = 300;
/// This much can count as sent without having left this machine.
const BUFFERED: u64 = 8 << 20;

pub enum UploadEvent<'a> {
    /// The bytes so far, and in all.
    Sent(u64, u64),
    /// What has become of the upload, for people.
    Line(&'a str),
    /// By the script.
    Printed(&'a str),
}

impl Link {
    /// Runs `script`, which reads `whole` from the function `receive` and then removes the file `$upload`.
    pub async fn upload(
        &self,
        script: Script,
        whole: Input,
        events: &(dyn Fn(UploadEvent) + Send + Sync),
    ) -> Result<Output, Error> {
        let key = whole.key();
        let script = script.first_using(include_str!("upload.sh")).arg(&key).deadline(STALL_SECONDS);
        let say = |line: &str| events(UploadEvent::Line(line));
        let printed = |line: &str| events(UploadEvent::Printed(line));
        let (mut offset, mut dropped_from, mut outage) = (0, 0, Outage::new(self.timeouts()));
        loop {
            let rest = whole.after(offset);
            let mut sending =
                std::pin::pin!(self.stream(script.clone().arg(offset).input(rest.clone()), &printed));
            let result = loop {
                match tokio::time::timeout(Duration::from_millis(500), &mut sending).await {
                    Ok(result) => break result,
                    Err(_) if rest.sent() > 0 => {
                        events(UploadEvent::Sent(offset + rest.sent(), whole.size()))
                    }
                    Err(_) => {}
                }
            };
            let output = match result {
                Ok(output) if output.ok() => return Ok(output),
                Ok(output) => output,
                Err(error) => {
                    let has_moved = offset > dropped_from || rest.sent() > BUFFERED;
                    dropped_from = offset;
                    outage.wait(error, has_moved, say).await?;
                    continue;
                }
            };
            let arrived = output.stdout.trim().parse().ok().filter(|_| output.status == OTHER_OFFSET);
            if let Some(arrived) = arrived.filter(|arrived| *arrived <= whole.size()) {
                say(&format!("resuming after {} MB", arrived >> 20));
                offset = arrived;
                continue;
            }
            self.run(Script::new("discard-upload", r#"rm -f "$state_dir/uploads/$1""#).arg(&key)).await?;
            if offset == 0 && arrived.is_none() {
                return Ok(output);
            }
            // A power cut may have damaged the part that was kept.
            say("starting again from the first byte");
            offset = 0;
        }
    }
}
