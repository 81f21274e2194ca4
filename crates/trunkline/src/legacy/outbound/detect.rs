//! Detecting a server's era: probe with `server/discover`, and fall back to `initialize` unless the
//! answer shows that the server is modern or wasn't reached.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use super::Established;
use super::adapter::Adapter;
use super::handshake::{
    self, InitializeResult, has_ended, initialize, more_informative, supported, versions,
    wants_modern,
};
use super::links::dial;
use crate::client::ConnectOptions;
use crate::endpoint::{Caller, Principal};
use crate::legacy::{Era, NEWEST, VERSIONS};
use crate::model::Discovery;
use crate::time::timeout;
use crate::transport::link::{Dialer, Link};
use crate::wire::{Object, VERSION, code, excerpt, method};
use crate::{Error, Outcome, Result};

/// How long to wait for the probe's answer on a stream before also sending `initialize`.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Connects. If that fails, no process is left behind.
pub(crate) async fn establish(
    dialer: Arc<dyn Dialer>,
    options: &ConnectOptions,
    stop: impl Future<Output = Error>,
) -> Result<Established> {
    let link = dial(dialer.clone(), &options.label, |_| {}).await?;
    let mut detection = Detection { link, dialer, options };
    let running = async {
        tokio::select! {
            result = detection.run() => result,
            error = stop => Err(error),
        }
    };
    let error = match timeout(options.startup_timeout, running).await {
        Ok(Ok(established)) => return Ok(established),
        Ok(Err(error)) => handshake::not_connected(error),
        Err(_) => handshake::too_slow(options),
    };
    detection.link.close().await;
    Err(match detection.link.closed().now_or_never() {
        Some(ending) => error.with_details_of(&ending),
        None => error,
    })
}

struct Detection<'a> {
    dialer: Arc<dyn Dialer>,
    link: Arc<dyn Link>,
    options: &'a ConnectOptions,
}

enum ProbeResult {
    Modern(Discovery),
    /// Offer this revision in `initialize`. The error is why the probe failed.
    Legacy(&'static str, Error),
    /// It got 401, 403 or a 5xx, as some legacy servers give to a method that they don't know.
    Refused(Error),
    /// The stream ended. Some legacy servers exit on any first message but `initialize`.
    Ended(Error),
    Failed(Error),
}

impl Detection<'_> {
    async fn run(&mut self) -> Result<Established> {
        let (probed, handshake) = match self.options.era {
            Era::Legacy => return self.connect_legacy(NEWEST).await,
            Era::Modern => return self.require_modern().await,
            Era::Auto if self.dialer.is_stream() => self.probe_stream().await,
            Era::Auto => (Some(self.probe().await), None),
        };
        match (probed, handshake) {
            // It answered both, and may have settled on the era of the later one.
            (Some(ProbeResult::Modern(_)), Some(Ok(initialized))) => {
                match timeout(PROBE_TIMEOUT, self.probe()).await {
                    Ok(ProbeResult::Modern(discovery)) => Ok(self.modern(discovery)),
                    _ => self.adapt(Ok(initialized)).await,
                }
            }
            (Some(ProbeResult::Modern(discovery)), _) => Ok(self.modern(discovery)),
            (Some(ProbeResult::Ended(error)), _) => self.start_again(NEWEST, error).await,
            (_, Some(handshake)) => self.adapt(handshake).await,
            (Some(ProbeResult::Failed(error)), None) => Err(error),
            (Some(ProbeResult::Refused(error)), None) => self.connect_after_refusal(error).await,
            (Some(ProbeResult::Legacy(version, _)), None) => {
                match self.connect_legacy(version).await {
                    // The process may have exited right after answering the probe.
                    Err(error) if self.dialer.is_stream() && has_ended(&error) => {
                        self.start_again(version, error).await
                    }
                    established => established,
                }
            }
            (None, None) => self.connect_legacy(NEWEST).await,
        }
    }

    async fn connect_after_refusal(&mut self, refusal: Error) -> Result<Established> {
        let initialized = match self.initialize(NEWEST).await {
            Err(error) if !wants_modern(&error) => return Err(more_informative(refusal, error)),
            initialized => initialized,
        };
        // A proxy may have answered for a modern server that was restarting.
        if initialized.is_ok()
            && matches!(refusal.http_status(), Some(502..=504))
            && let ProbeResult::Modern(discovery) = self.probe().await
        {
            return Ok(self.modern(discovery));
        }
        self.adapt(initialized).await
    }

    /// Opens a new stream with `initialize` alone. `ending` is the error if that isn't possible.
    async fn start_again(&mut self, version: &str, ending: Error) -> Result<Established> {
        self.link =
            dial(self.dialer.clone(), &self.options.label, |_| {}).await.map_err(|_| ending)?;
        self.connect_legacy(version).await
    }

    /// The probe stays open during `initialize`, as silence may be a legacy server or a slow start.
    async fn probe_stream(&self) -> (Option<ProbeResult>, Option<Result<InitializeResult>>) {
        let mut probe = pin!(self.probe());
        if let Ok(probed) = timeout(PROBE_TIMEOUT, &mut probe).await {
            return (Some(probed), None);
        }
        let mut initializing = pin!(initialize(&*self.link, self.options, NEWEST));
        tokio::select! {
            biased;
            probed = &mut probe => {
                let handshake = match probed {
                    ProbeResult::Modern(_) => timeout(PROBE_TIMEOUT, initializing).await.ok(),
                    _ => Some(initializing.await),
                };
                // The process may have exited right after answering the probe.
                match handshake {
                    Some(Err(error)) if has_ended(&error) => (Some(ProbeResult::Ended(error)), None),
                    handshake => (Some(probed), handshake),
                }
            }
            handshake = &mut initializing => match handshake {
                Ok(_) => (None, Some(handshake)),
                Err(_) => (timeout(PROBE_TIMEOUT, probe).await.ok(), Some(handshake)),
            },
        }
    }

    async fn probe(&self) -> ProbeResult {
        let discover = || {
            let request = self.options.request(method::DISCOVER, Object::new());
            self.link.call(request, Caller::new(Principal::local()))
        };
        let mut answer = discover().await;
        if answer.as_ref().is_err_and(wants_modern) {
            answer = discover().await;
        }
        let label = &self.options.label;
        match answer {
            Ok(result) => match versions(result.get("supportedVersions")) {
                Some(listed) if listed.iter().any(|it| it == VERSION) => {
                    ProbeResult::Modern(Discovery(result.into()))
                }
                Some(listed) => self.choose_legacy(&listed),
                None => {
                    let message =
                        format!("{label} answered {} with something else", method::DISCOVER);
                    ProbeResult::Legacy(NEWEST, Error::protocol(message))
                }
            },
            Err(error) => match (error.code(), error.http_status(), supported(&error)) {
                (_, Some(407 | 408 | 429), _) => ProbeResult::Failed(error),
                // This SDK's servers answer so while stopping or overloaded.
                (_, Some(503), _) if error.outcome() == Outcome::Transport => {
                    ProbeResult::Failed(error)
                }
                (.., Some(listed)) if !wants_modern(&error) => self.choose_legacy(&listed),
                (Some(code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH), ..) => {
                    ProbeResult::Failed(error)
                }
                (_, Some(401 | 403 | 500..), _) => ProbeResult::Refused(error),
                _ if self.dialer.is_stream() && has_ended(&error) => ProbeResult::Ended(error),
                (_, None, _) if matches!(error.outcome(), Outcome::Transport | Outcome::Auth) => {
                    ProbeResult::Failed(error)
                }
                _ => ProbeResult::Legacy(NEWEST, error),
            },
        }
    }

    fn choose_legacy(&self, listed: &[String]) -> ProbeResult {
        let (label, theirs) = (&self.options.label, listed.join(", "));
        let error =
            Error::protocol(format!("{label} speaks only revisions {:?}", excerpt(&theirs)));
        match VERSIONS.into_iter().find(|ours| listed.iter().any(|it| it == ours)) {
            Some(version) => ProbeResult::Legacy(version, error),
            None => ProbeResult::Failed(error.with_detail("help", "upgrade this client")),
        }
    }

    async fn require_modern(&self) -> Result<Established> {
        match self.probe().await {
            ProbeResult::Modern(discovery) => Ok(self.modern(discovery)),
            ProbeResult::Legacy(_, error) => {
                Err(error.with_detail("help", "it may be a legacy server: let the era be detected"))
            }
            ProbeResult::Refused(error)
            | ProbeResult::Ended(error)
            | ProbeResult::Failed(error) => Err(error),
        }
    }

    async fn connect_legacy(&mut self, version: &str) -> Result<Established> {
        let handshake = self.initialize(version).await;
        self.adapt(handshake).await
    }

    /// Falls back to the HTTP+SSE transport of 2024-11-05, if the server has only that.
    async fn initialize(&mut self, version: &str) -> Result<InitializeResult> {
        let mut handshake = initialize(&*self.link, self.options, version).await;
        let is_refused = |error: &Error| {
            matches!(error.http_status(), Some(400 | 404 | 405)) && supported(error).is_none()
        };
        if handshake.as_ref().is_err_and(is_refused)
            && let Some(dialer) = self.dialer.fallback()
            && let Ok(link) = dialer.dial()
        {
            match initialize(&*link, self.options, version).await {
                // The fallback isn't there either, so the first error is the more useful.
                Err(error) if !matches!(error.outcome(), Outcome::Protocol | Outcome::Auth) => {}
                Err(error)
                    if error.outcome() == Outcome::Protocol && error.http_status().is_some() => {}
                second => (self.dialer, self.link, handshake) = (dialer, link, second),
            }
        }
        handshake
    }

    async fn adapt(&self, handshake: Result<InitializeResult>) -> Result<Established> {
        let initialized = match handshake {
            Err(error) if self.options.era == Era::Auto && wants_modern(&error) => {
                return self.require_modern().await;
            }
            handshake => handshake?,
        };
        Adapter::open(self.dialer.clone(), self.link.clone(), initialized, self.options).await
    }

    fn modern(&self, discovery: Discovery) -> Established {
        Established::modern(self.link.clone(), discovery)
    }
}
