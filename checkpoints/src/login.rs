//! Keeps a connection's OAUTHBEARER token fresh, on a thread of its own.
//!
//! A token is replaced when half of its life is over. Brokers make an open connection log in again near the end of
//! its token's life, and by then the next one must be there.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex};

use crate::native::{BearerToken, Bearers};
use crate::{Error, Result};

const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
/// The timer stands still while a machine sleeps, and a token may claim to last for ever.
const LONGEST_PAUSE: Duration = Duration::from_secs(1800);

/// Where the tokens come from. It is called from one thread, and may block.
#[doc(hidden)]
pub trait TokenSource: Send + 'static {
    /// The newest token that can be had. An error that may pass is [`Error::Unavailable`].
    fn fetch(&self) -> Result<BearerToken>;
}

/// Dropping it ends the renewals.
pub(crate) struct Login(Arc<Shared>);

#[derive(Default)]
struct Shared {
    bearers: Arc<Bearers>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// How many have ended, in either way.
    fetches: u64,
    /// Of the last token that was handed out.
    expires_at: Option<SystemTime>,
    /// Of the last fetch.
    failure: Option<Error>,
    is_wanted_now: bool,
    is_closed: bool,
}

impl Login {
    pub fn start(source: impl TokenSource) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let login = Self(shared.clone());
        let started = std::thread::Builder::new().name("kafka-login".into()).spawn(move || shared.renew(&source));
        started.map_err(|error| Error::Unavailable(format!("cannot start a thread for the Kafka login: {error}")))?;
        Ok(login)
    }

    pub fn bearers(&self) -> &Arc<Bearers> {
        &self.0.bearers
    }

    /// Until there has been a token, a request could only time out.
    pub fn await_first(&self, patience: Duration) -> Result<()> {
        if self.0.state.lock().expires_at.is_some() {
            return Ok(());
        }
        self.await_fetch(1, patience)
    }

    /// Fetches a token ahead of its time.
    pub fn renew_now(&self, patience: Duration) -> Result<()> {
        let next = {
            let mut state = self.0.state.lock();
            state.is_wanted_now = true;
            state.fetches + 1
        };
        self.0.changed.notify_all();
        self.await_fetch(next, patience)
    }

    /// Why there is no token that is still valid, if so.
    pub fn lapse(&self) -> Option<Error> {
        let state = self.0.state.lock();
        let is_valid = state.expires_at.is_some_and(|end| end > SystemTime::now());
        if is_valid { None } else { state.failure.clone() }
    }

    fn await_fetch(&self, number: u64, patience: Duration) -> Result<()> {
        let mut state = self.0.state.lock();
        self.0.changed.wait_while_for(&mut state, |state| state.fetches < number, patience);
        if state.fetches < number {
            return Err(Error::Unavailable("cannot get a token for Kafka: its source has not answered".into()));
        }
        state.failure.clone().map_or(Ok(()), Err)
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn renew(&self, source: &impl TokenSource) {
        let mut pause_after_failure = SHORTEST_PAUSE;
        loop {
            let fetched = source.fetch().and_then(|token| self.hand_out(token));
            let mut state = self.state.lock();
            let pause = match &fetched {
                Ok(expires_at) => {
                    state.expires_at = Some(*expires_at);
                    pause_after_failure = SHORTEST_PAUSE;
                    (time_until(*expires_at) / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
                }
                Err(error) => {
                    // Whoever waits for the first token reports its failure.
                    if state.expires_at.is_some() {
                        tracing::warn!("{error}");
                    }
                    let pause = pause_after_failure;
                    pause_after_failure = (2 * pause).min(LONGEST_PAUSE_AFTER_FAILURE);
                    pause
                }
            };
            state.failure = fetched.err();
            state.fetches += 1;
            state.is_wanted_now = false;
            self.changed.notify_all();

            let due = Instant::now() + pause;
            self.changed.wait_while_until(&mut state, |state| !state.is_wanted_now && !state.is_closed, due);
            if state.is_closed {
                return;
            }
        }
    }

    /// Gives the token's expiry.
    fn hand_out(&self, token: BearerToken) -> Result<SystemTime> {
        let expires_at = token.expires_at;
        if time_until(expires_at).is_zero() {
            return Err(Error::Unavailable(
                "cannot get a token for Kafka: the newest has expired. Check what renews it, and this machine's clock"
                    .into(),
            ));
        }
        self.bearers.hand_out(token);
        Ok(expires_at)
    }
}

fn time_until(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::now()).unwrap_or_default()
}
