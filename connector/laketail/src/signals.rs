//! SIGTERM and SIGINT ask the worker to end. A second one ends the process at once. SIGHUP ends nothing.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use laketail_changelog::net::runtime;
use laketail_pipeline::shutdown::Shutdown;
use laketail_pipeline::{Error, Result};
use tokio::signal::unix::{SignalKind, signal};

/// Past this, a call to unreachable brokers is not waited for. An unfinished transaction is simply aborted.
const GRACE: Duration = Duration::from_secs(8);

pub struct Signals {
    pub shutdown: Arc<Shutdown>,
    /// Each asks for the config file to be read again. Drop it if there is none to read.
    pub hangups: Receiver<()>,
}

pub fn listen() -> Result<Signals> {
    let runtime = runtime()?;
    let _entered = runtime.enter();
    let watch = |kind| signal(kind).map_err(|error| Error::failed(format!("cannot watch for signals: {error}")));
    let mut terminate = watch(SignalKind::terminate())?;
    let mut interrupt = watch(SignalKind::interrupt())?;
    let mut hangup = watch(SignalKind::hangup())?;
    let (asked, hangups) = mpsc::channel();
    runtime.spawn(async move {
        while hangup.recv().await.is_some() {
            if asked.send(()).is_err() {
                tracing::info!("SIGHUP is ignored: only a worker that follows a config on disk reads it again");
            }
        }
    });
    let shutdown = Arc::<Shutdown>::default();
    let requested = shutdown.clone();
    runtime.spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping after the current transaction");
        requested.request();
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {}, () = tokio::time::sleep(GRACE) => {} }
        std::process::exit(0);
    });
    Ok(Signals { shutdown, hangups })
}
