//! `run --config`, for as long as it follows: the worker, and a thread that hands it each new config.
//!
//! New tables and table settings go to the running worker. A new login cannot, since every connection is made from it.
//! So once the new login has worked, the worker ends as it does on SIGTERM, and another starts in the same process.
//!
//! A password may be revoked before its file changes. The process outlives a worker that this has ended.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use laketail_changelog::Catalog;
use laketail_pipeline::budget::Budget;
use laketail_pipeline::clock::Clock;
use laketail_pipeline::discovery::Discovery;
use laketail_pipeline::error::catch_bugs;
use laketail_pipeline::policy::{self, Role};
use laketail_pipeline::shutdown::Shutdown;
use laketail_pipeline::status::Status;
use laketail_pipeline::worker::{self, Setup};
use laketail_pipeline::{Error, Kind, Result, telemetry};

use super::pipeline::{discover, sources};
use crate::backend::Backend;
use crate::config::{Config, Watch};
use crate::signals::Signals;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// A file may be refused, or a worker end, for what lies outside the file, such as a password that the server has yet to learn.
const TRY_AGAIN: Duration = Duration::from_secs(30);

/// One worker of the process.
struct Run<D: Backend> {
    discovery: Arc<Discovery<D>>,
    /// It ends this worker alone.
    ending: Arc<Shutdown>,
}

impl<D: Backend> Run<D> {
    fn new(discovery: Discovery<D>, shutdown: &Shutdown) -> Arc<Self> {
        Arc::new(Self { discovery: Arc::new(discovery), ending: shutdown.part() })
    }
}

pub fn serve<D: Backend>(config: Config, watch: Watch, status: Arc<Status>, signals: Signals) -> Result<()> {
    let budget = Budget::new(&config.process.limits, config.slots_in_use())?.enforce();
    let base = Catalog::new(budget.manifest_cache);
    let shutdown = signals.shutdown;
    let mut run = Run::<D>::new(discover(&config, &base, Role::Service)?, &shutdown);
    let has_secret_files = watch.has_secret_files();

    let (next_runs, waiting_runs) = mpsc::channel();
    let reloader = Reloader { watch, config, base, run: run.clone(), next_runs, shutdown: shutdown.clone() };
    // It may hang on a file or a server, so it is not waited for.
    std::thread::spawn(move || reloader.keep_watch(&signals.hangups));
    // A login that has never worked is a mistake, which is better told by an exit.
    let mut has_worked = false;
    loop {
        let setup = Setup {
            role: Role::Service,
            budget: budget.clone(),
            clock: Clock::default(),
            status: status.clone(),
            shutdown: run.ending.clone(),
        };
        let outcome = worker::run(run.discovery.clone(), setup);
        if shutdown.is_requested() {
            return outcome;
        }
        has_worked |= status.has_polled();
        run = match (waiting_runs.try_recv(), outcome) {
            (Ok(next), _) => next,
            (_, Err(error)) if error.kind() == Kind::Failed && has_secret_files && has_worked => {
                tracing::error!(
                    "{error}. The worker stays up, and starts again when its config or a secret file changes, or in {} s",
                    TRY_AGAIN.as_secs()
                );
                status.set_ended(&error);
                run.ending.request();
                match waiting_runs.recv() {
                    Ok(next) => next,
                    Err(_) if shutdown.is_requested() => return Ok(()),
                    Err(_) => return Err(error),
                }
            }
            (_, outcome) => return outcome,
        };
        status.clear();
    }
}

struct Reloader<D: Backend> {
    watch: Watch,
    /// The one that the process started with, but for its login.
    config: Config,
    base: Catalog,
    run: Arc<Run<D>>,
    next_runs: Sender<Arc<Run<D>>>,
    shutdown: Arc<Shutdown>,
}

impl<D: Backend> Reloader<D> {
    fn keep_watch(mut self, hangups: &Receiver<()>) {
        // When the file was refused, or the worker was found to have ended.
        let mut failed_at: Option<Instant> = None;
        while self.shutdown.sleep(LOOK_INTERVAL) {
            if self.run.ending.is_requested() {
                failed_at.get_or_insert_with(Instant::now);
            }
            let is_asked = hangups.try_iter().count() > 0;
            let is_due = failed_at.is_some_and(|time| time.elapsed() > TRY_AGAIN);
            let config = match self.watch.look() {
                None if is_asked || (is_due && !self.watch.is_changing()) => self.watch.read(),
                None => continue,
                Some(config) => config,
            };
            let path = self.watch.path().display().to_string();
            let taken = config.and_then(|config| catch_bugs(|| self.take(config)).map_err(|error| error.about(&path)));
            failed_at = taken.is_err().then(Instant::now);
            match taken {
                Ok(()) => telemetry::config_taken(&path),
                Err(error) => telemetry::config_refused(&policy::advised(error)),
            }
        }
    }

    fn take(&mut self, new: Config) -> Result<()> {
        check_same_pipeline(&self.config, &new)?;
        let new_sources = sources::<D>(&new, &self.base)?;
        self.run.discovery.try_new_logins(&new_sources)?;
        let old = &mut self.config.worker;
        if old.kafka == new.worker.kafka && old.into == new.worker.into && !self.run.ending.is_requested() {
            self.run.discovery.replace_sources(new_sources)?;
        } else {
            let discovery = discover::<D>(&new, &self.base, Role::Service)?;
            discovery.destination().prepare()?;
            old.kafka = new.worker.kafka.clone();
            old.into = new.worker.into.clone();
            self.hand_over(discovery);
        }
        new.warn_of_unused();
        for key in fixed_at_start(&self.config, &new) {
            tracing::warn!("{key} has changed, and keeps its old value until the worker is restarted");
        }
        Ok(())
    }

    /// The next run waits before the present one ends, or the process would end with it.
    fn hand_over(&mut self, discovery: Discovery<D>) {
        tracing::info!("the worker connects anew, with the settings that the config has now");
        let next = Run::new(discovery, &self.shutdown);
        drop(self.next_runs.send(next.clone()));
        std::mem::replace(&mut self.run, next).ending.request();
    }
}

/// With any of these changed, the file's tables are meant for another pipeline or another kind of run.
fn check_same_pipeline(old: &Config, new: &Config) -> Result<()> {
    let changes = [
        ("name", old.worker.name != new.worker.name),
        ("slots", old.worker.slots != new.worker.slots),
        ("once", old.worker.once != new.worker.once),
        ("the choice between brokers and into", old.is_mirror() != new.is_mirror()),
    ];
    match changes.into_iter().find(|(_, has_changed)| *has_changed) {
        Some((key, _)) => Err(Error::usage(format!("{key} cannot change while the worker runs"))
            .with_advice("Change it back, or restart the worker")),
        None => Ok(()),
    }
}

/// The keys that have changed, of those that only a restart applies.
fn fixed_at_start(old: &Config, new: &Config) -> impl Iterator<Item = &'static str> + use<> {
    let changes = [
        ("listen", old.worker.listen != new.worker.listen),
        ("memory", old.process.limits.memory != new.process.limits.memory),
        ("spill_dir", old.process.limits.spill_dir != new.process.limits.spill_dir),
        ("threads", old.process.limits.threads != new.process.limits.threads),
        ("log_level", old.process.log_level != new.process.log_level),
        ("log_format", old.process.log_format != new.process.log_format),
    ];
    changes.into_iter().filter(|(_, has_changed)| *has_changed).map(|(key, _)| key)
}
