//! Finding out which era a server speaks: probe with `server/discover`, and fall back to
//! `initialize` on anything but a sign that the server is modern or that it wasn't reached.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::timeout;

use super::bridge::Bridge;
use super::handshake::{self, Greeting, initialize};
use super::opening_errors::{has_ended, more_telling, supported, versions, wants_modern};
use super::{Established, Terms};
use crate::endpoint::{Caller, Principal};
use crate::legacy::{Era, NEWEST, VERSIONS};
use crate::model::Discovery;
use crate::transport::link::{Dialer, Link};
use crate::wire::{Object, VERSION, code, excerpt, method};
use crate::{Error, Outcome, Result};

/// How long a stream may leave the probe unanswered before `initialize` follows it.
const SILENCE: Duration = Duration::from_secs(2);

/// Connects. If that fails, no process is left behind.
pub(crate) async fn establish(
    dialer: Arc<dyn Dialer>,
    terms: &Terms,
    stop: impl Future<Output = Error>,
) -> Result<Established> {
    let mut attempt = Attempt { link: dialer.dial()?, dialer, terms };
    let running = async {
        tokio::select! {
            result = attempt.run() => result,
            error = stop => Err(error),
        }
    };
    let error = match timeout(terms.startup_timeout, running).await {
        Ok(Ok(established)) => return Ok(established),
        Ok(Err(error)) => handshake::not_connected(error),
        Err(_) => handshake::too_slow(terms),
    };
    attempt.link.close().await;
    Err(match attempt.link.closed().now_or_never() {
        Some(ending) => error.with_details_of(&ending),
        None => error,
    })
}

struct Attempt<'a> {
    dialer: Arc<dyn Dialer>,
    link: Arc<dyn Link>,
    terms: &'a Terms,
}

enum Probed {
    Modern(Discovery),
    /// Offer this revision in `initialize`. The error is why the probe failed.
    Older(&'static str, Error),
    /// It got 401, 403 or a 5xx, as some legacy servers give to a method that they don't know.
    Refused(Error),
    /// The stream ended. Some legacy servers exit on any first message but `initialize`.
    Ended(Error),
    Failed(Error),
}

impl Attempt<'_> {
    async fn run(&mut self) -> Result<Established> {
        let (probed, greeted) = match self.terms.era {
            Era::Legacy => return self.greet(NEWEST).await,
            Era::Modern => return self.insist_on_modern().await,
            Era::Auto if self.dialer.is_stream() => self.probe_stream().await,
            Era::Auto => (Some(self.probe().await), None),
        };
        match (probed, greeted) {
            // It got both openings, and may have bound itself to the later one.
            (Some(Probed::Modern(_)), Some(Ok(greeting))) => {
                match timeout(SILENCE, self.probe()).await {
                    Ok(Probed::Modern(discovery)) => Ok(self.modern(discovery)),
                    _ => self.bridge(Ok(greeting)).await,
                }
            }
            (Some(Probed::Modern(discovery)), _) => Ok(self.modern(discovery)),
            (Some(Probed::Ended(error)), _) => self.start_again(NEWEST, error).await,
            (_, Some(greeted)) => self.bridge(greeted).await,
            (Some(Probed::Failed(error)), None) => Err(error),
            (Some(Probed::Refused(error)), None) => self.greet_after_refusal(error).await,
            (Some(Probed::Older(version, _)), None) => match self.greet(version).await {
                // Its answer to the probe may have been its last act.
                Err(error) if self.dialer.is_stream() && has_ended(&error) => {
                    self.start_again(version, error).await
                }
                established => established,
            },
            (None, None) => self.greet(NEWEST).await,
        }
    }

    async fn greet_after_refusal(&mut self, refusal: Error) -> Result<Established> {
        let greeting = match self.initialize(NEWEST).await {
            Err(error) if !wants_modern(&error) => return Err(more_telling(refusal, error)),
            greeting => greeting,
        };
        // A proxy may have answered for a modern server that was just coming back.
        if greeting.is_ok()
            && matches!(refusal.http_status(), Some(502..=504))
            && let Probed::Modern(discovery) = self.probe().await
        {
            return Ok(self.modern(discovery));
        }
        self.bridge(greeting).await
    }

    /// Opens with `initialize` alone. `ending` is the error if there can be no second stream.
    async fn start_again(&mut self, version: &str, ending: Error) -> Result<Established> {
        self.link = self.dialer.dial().map_err(|_| ending)?;
        self.greet(version).await
    }

    /// Silence may be a legacy server or a slow start, so the probe stays open beside `initialize`.
    async fn probe_stream(&self) -> (Option<Probed>, Option<Result<Greeting>>) {
        let mut probe = pin!(self.probe());
        if let Ok(probed) = timeout(SILENCE, &mut probe).await {
            return (Some(probed), None);
        }
        let mut hello = pin!(initialize(&*self.link, self.terms, NEWEST));
        tokio::select! {
            biased;
            probed = &mut probe => {
                let greeted = match probed {
                    Probed::Modern(_) => timeout(SILENCE, hello).await.ok(),
                    _ => Some(hello.await),
                };
                // Its answer to the probe may have been its last act.
                match greeted {
                    Some(Err(error)) if has_ended(&error) => (Some(Probed::Ended(error)), None),
                    greeted => (Some(probed), greeted),
                }
            }
            greeted = &mut hello => match greeted {
                Ok(_) => (None, Some(greeted)),
                Err(_) => (timeout(SILENCE, probe).await.ok(), Some(greeted)),
            },
        }
    }

    async fn probe(&self) -> Probed {
        let discover = || {
            let request = self.terms.request(method::DISCOVER, Object::new());
            self.link.call(request, Caller::new(Principal::local()))
        };
        let mut answer = discover().await;
        if answer.as_ref().is_err_and(wants_modern) {
            answer = discover().await;
        }
        let label = &self.terms.label;
        match answer {
            Ok(result) => match versions(result.get("supportedVersions")) {
                Some(listed) if listed.iter().any(|it| it == VERSION) => {
                    Probed::Modern(Discovery(result.into()))
                }
                Some(listed) => self.choose_older(&listed),
                None => {
                    let message =
                        format!("{label} answered {} with something else", method::DISCOVER);
                    Probed::Older(NEWEST, Error::protocol(message))
                }
            },
            Err(error) => match (error.code(), error.http_status(), supported(&error)) {
                (_, Some(407 | 408 | 429), _) => Probed::Failed(error),
                // A server on this SDK that is stopping or overloaded says so.
                (_, Some(503), _) if error.outcome() == Outcome::Transport => Probed::Failed(error),
                (.., Some(listed)) if !wants_modern(&error) => self.choose_older(&listed),
                (Some(code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH), ..) => {
                    Probed::Failed(error)
                }
                (_, Some(401 | 403 | 500..), _) => Probed::Refused(error),
                _ if self.dialer.is_stream() && has_ended(&error) => Probed::Ended(error),
                (_, None, _) if matches!(error.outcome(), Outcome::Transport | Outcome::Auth) => {
                    Probed::Failed(error)
                }
                _ => Probed::Older(NEWEST, error),
            },
        }
    }

    fn choose_older(&self, listed: &[String]) -> Probed {
        let theirs = listed.join(", ");
        let error = Error::protocol(format!(
            "{} speaks only revisions {:?}",
            self.terms.label,
            excerpt(&theirs)
        ));
        match VERSIONS.into_iter().find(|ours| listed.iter().any(|it| it == ours)) {
            Some(version) => Probed::Older(version, error),
            None => Probed::Failed(error.with_detail("help", "upgrade this client")),
        }
    }

    async fn insist_on_modern(&self) -> Result<Established> {
        match self.probe().await {
            Probed::Modern(discovery) => Ok(self.modern(discovery)),
            Probed::Older(_, error) => {
                Err(error.with_detail("help", "it may be a legacy server: let the era be detected"))
            }
            Probed::Refused(error) | Probed::Ended(error) | Probed::Failed(error) => Err(error),
        }
    }

    async fn greet(&mut self, version: &str) -> Result<Established> {
        let greeted = self.initialize(version).await;
        self.bridge(greeted).await
    }

    /// On the old HTTP transport, if the server has only that.
    async fn initialize(&mut self, version: &str) -> Result<Greeting> {
        let mut greeted = initialize(&*self.link, self.terms, version).await;
        let is_refused = |error: &Error| {
            matches!(error.http_status(), Some(400 | 404 | 405)) && supported(error).is_none()
        };
        if greeted.as_ref().is_err_and(is_refused)
            && let Some(dialer) = self.dialer.fallback()
            && let Ok(link) = dialer.dial()
        {
            match initialize(&*link, self.terms, version).await {
                // Nothing is there either, so the first refusal says more.
                Err(error) if !matches!(error.outcome(), Outcome::Protocol | Outcome::Auth) => {}
                Err(error)
                    if error.outcome() == Outcome::Protocol && error.http_status().is_some() => {}
                second => (self.dialer, self.link, greeted) = (dialer, link, second),
            }
        }
        greeted
    }

    async fn bridge(&self, greeted: Result<Greeting>) -> Result<Established> {
        let greeting = match greeted {
            Err(error) if self.terms.era == Era::Auto && wants_modern(&error) => {
                return self.insist_on_modern().await;
            }
            greeted => greeted?,
        };
        Bridge::open(self.dialer.clone(), self.link.clone(), greeting, self.terms).await
    }

    fn modern(&self, discovery: Discovery) -> Established {
        Established::modern(self.link.clone(), discovery)
    }
}
