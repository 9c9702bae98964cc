//! A container's output, on its way from the engine to the task's logs.

use std::io;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;

use crate::driver::docker::streams::{Chunk, Output};
use crate::logs::{LogFiles, LogWriter, Stream};
use crate::supervisor::Program;

/// The engine closes the output of a container that has ended, unless it was attached to only afterwards.
const SILENCE: Duration = Duration::from_secs(5);

/// Standard output's and standard error's, unless output is thrown away.
pub struct Logs(Option<[LogWriter; 2]>);

impl Logs {
    pub fn open(program: &Program) -> io::Result<Self> {
        let Some(rotation) = program.rotation else { return Ok(Self(None)) };
        let open = |stream| LogWriter::open(LogFiles::open(&program.alloc_dir, &program.task, stream)?, rotation);
        Ok(Self(Some([open(Stream::Stdout)?, open(Stream::Stderr)?])))
    }

    /// `output` becomes `None` as it closes.
    pub async fn pump_until<T>(&mut self, output: &mut Option<Output>, done: impl Future<Output = T>) -> T {
        let mut done = pin!(done);
        while let Some(open) = output {
            tokio::select! {
                biased;
                done = &mut done => return done,
                chunk = open.next() => match chunk {
                    Some(chunk) => self.write(&chunk),
                    None => *output = None,
                },
            }
            // A flood of output must not keep a stop from being heard.
            tokio::task::coop::consume_budget().await;
        }
        done.await
    }

    pub async fn drain(&mut self, output: Option<Output>) {
        let Some(mut output) = output else { return };
        while let Ok(Some(chunk)) = tokio::time::timeout(SILENCE, output.next()).await {
            self.write(&chunk);
        }
    }

    fn write(&mut self, chunk: &Chunk) {
        if let Some([stdout, stderr]) = &mut self.0 {
            // A full disk loses output, rather than stalling the task.
            let _ = match chunk {
                Chunk::Stdout(bytes) => stdout.write(bytes),
                Chunk::Stderr(bytes) => stderr.write(bytes),
            };
        }
    }
}
