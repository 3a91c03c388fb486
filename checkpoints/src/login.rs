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
/// Every refused connection asks for a new token, and issuers have quotas.
const HURRIED_PAUSE: Duration = Duration::from_secs(5);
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
    /// Of the last token that was handed out.
    expires_at: Option<SystemTime>,
    /// Of the last fetch.
    failure: Option<Error>,
    is_hurried: bool,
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
        let mut state = self.0.state.lock();
        let is_pending = |state: &mut State| state.expires_at.is_none() && state.failure.is_none();
        self.0.changed.wait_while_for(&mut state, is_pending, patience);
        if state.expires_at.is_some() { Ok(()) } else { Err(state.cause_of_lapse()) }
    }

    /// Has the token replaced ahead of its time, and does not wait for that.
    pub fn hurry(&self) {
        self.0.state.lock().is_hurried = true;
        self.0.changed.notify_all();
    }

    /// Why there is no token that is still valid, if so.
    pub fn lapse(&self) -> Option<Error> {
        let state = self.0.state.lock();
        let is_valid = state.expires_at.is_some_and(|end| end > SystemTime::now());
        (!is_valid).then(|| state.cause_of_lapse())
    }
}

impl State {
    fn cause_of_lapse(&self) -> Error {
        let silence = || Error::Unavailable("cannot get a token for Kafka: its source has not answered".into());
        self.failure.clone().unwrap_or_else(silence)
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
            state.is_hurried = false;
            self.changed.notify_all();

            let now = Instant::now();
            self.changed.wait_while_until(&mut state, |state| !state.is_closed, now + pause.min(HURRIED_PAUSE));
            self.changed.wait_while_until(&mut state, |state| !state.is_hurried && !state.is_closed, now + pause);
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
