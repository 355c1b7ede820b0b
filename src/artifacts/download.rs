//! One file on its way to disk, over as many requests as it takes.

use std::path::Path;

use aws_lc_rs::digest::{Context, SHA256};
use reqwest::{Response, StatusCode};
use tokio::io::{AsyncWriteExt, BufWriter};

use super::http::Fault;

pub struct Download<'a> {
    path: &'a Path,
    hash: Context,
    pub size: u64,
}

impl<'a> Download<'a> {
    pub fn to(path: &'a Path) -> Self {
        Self { path, hash: Context::new(&SHA256), size: 0 }
    }

    /// `request` asks for what follows `size`. A server that knows no ranges sends it all again.
    pub async fn carry_on(
        &mut self,
        request: impl Future<Output = Result<Response, Fault>>,
        progress: &mut (impl Fn(u64, Option<u64>) + Send),
    ) -> Result<(), Fault> {
        let mut response = request.await?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            *self = Self::to(self.path);
        }
        let total = response.content_length().map(|rest| self.size + rest);
        let file = tokio::fs::File::options().create(true).append(true).open(self.path).await?;
        file.set_len(self.size).await?;
        let mut file = BufWriter::with_capacity(1 << 20, file);
        let ending = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    self.hash.update(&chunk);
                    file.write_all(&chunk).await?;
                    self.size += chunk.len() as u64;
                    progress(self.size, total);
                }
                ending => break ending,
            }
        };
        file.flush().await?;
        Ok(ending.map(drop)?)
    }

    pub fn sha256(self) -> String {
        hex::encode(self.hash.finish())
    }
}
