//! Reads a large file from a host, carrying on from the last byte that arrived.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::Mutex;

use super::reconnect::Outage;
use super::{Error, Link, Output, Script};

const CHUNK: usize = 256 << 10;

/// Where a script's standard output goes instead of being kept.
pub(super) struct Sink {
    pipe: Mutex<DuplexStream>,
    received: AtomicU64,
}

impl Sink {
    pub fn received(&self) -> u64 {
        self.received.load(Ordering::Relaxed)
    }

    /// Ends early if nobody reads any more.
    pub async fn fill(&self, mut from: impl AsyncRead + Unpin) {
        let (mut pipe, mut buffer) = (self.pipe.lock().await, vec![0; CHUNK]);
        while let Ok(n @ 1..) = from.read(&mut buffer).await {
            if pipe.write_all(&buffer[..n]).await.is_err() {
                return;
            }
            self.received.fetch_add(n as u64, Ordering::Relaxed);
        }
    }
}

impl Link {
    /// `received` hears now and then how many bytes have come.
    pub async fn download(
        &self,
        path: &str,
        into: DuplexStream,
        received: &(dyn Fn(u64) + Send + Sync),
    ) -> Result<Output, Error> {
        let sink = Arc::new(Sink { pipe: Mutex::new(into), received: AtomicU64::default() });
        let mut outage = Outage::new(self.timeouts());
        loop {
            let offset = sink.received();
            let (file, skip) = (format!("if={path}"), format!("skip={offset}"));
            let mut script =
                Script::command(["dd", &file, &skip, "iflag=skip_bytes", "bs=1M", "status=none"]);
            script.sink = Some(sink.clone());
            let mut receiving = std::pin::pin!(self.run(script));
            let result = loop {
                match tokio::time::timeout(Duration::from_millis(500), &mut receiving).await {
                    Ok(result) => break result,
                    Err(_) => received(sink.received()),
                }
            };
            match result {
                Err(error) => outage.wait(error, sink.received() > offset, |_| {}).await?,
                result => return result,
            }
        }
    }
}
