//! [`Target`]: the kinds of server that a client can connect to.

use std::fmt;
use std::sync::Arc;

use antidote::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{ConnectOptions, in_process};
use crate::endpoint::Endpoint;
use crate::legacy::outbound::{self, Established};
use crate::transport::link::{Dialer, Label, Link};
use crate::transport::over_streams;
use crate::{Error, Limits, Program, Result};

/// A server to connect to: a [`Program`], an HTTP address, an endpoint in this process, or a pair
/// of streams. Each converts into it.
#[derive(Clone)]
pub struct Target {
    pub(super) shown: String,
    transport: Transport,
}

type MakeDialer = dyn Fn(Label, Limits) -> Result<Arc<dyn Dialer>> + Send + Sync;

#[derive(Clone)]
enum Transport {
    Dial(Arc<MakeDialer>),
    InProcess(Arc<dyn Endpoint>),
}

impl Target {
    /// A server at the other end of these streams, with stdio's framing. It can be connected to once.
    pub fn streams(
        input: impl AsyncRead + Unpin + Send + 'static,
        output: impl AsyncWrite + Unpin + Send + 'static,
    ) -> Self {
        let unused = Mutex::new(Some((input, output)));
        Self::of_stream(String::new(), move |label, limit| {
            let used =
                || Error::transport(format!("{label} is on streams that carry one session only"));
            let (input, output) = unused.lock().take().ok_or_else(used)?;
            Ok(over_streams(input, output, label.clone(), limit))
        })
    }

    /// `shown` is the server's default name in messages.
    pub(crate) fn dialing(
        shown: String,
        make: impl Fn(Label, Limits) -> Result<Arc<dyn Dialer>> + Send + Sync + 'static,
    ) -> Self {
        Self { shown, transport: Transport::Dial(Arc::new(make)) }
    }

    pub(super) async fn establish(
        &self,
        options: &ConnectOptions,
        stop: impl Future<Output = Error>,
    ) -> Result<Established> {
        match &self.transport {
            Transport::Dial(make) => {
                outbound::establish(make(options.label.clone(), options.limits)?, options, stop)
                    .await
            }
            Transport::InProcess(endpoint) => tokio::select! {
                established = in_process::connect(endpoint.clone(), options) => established,
                error = stop => Err(error),
            },
        }
    }

    fn of_stream(
        shown: String,
        open: impl Fn(&Label, usize) -> Result<Arc<dyn Link>> + Send + Sync + 'static,
    ) -> Self {
        let open = Arc::new(open);
        Self::dialing(shown, move |label, limits| {
            let open = open.clone();
            Ok(Arc::new(move || open(&label, limits.message_size)))
        })
    }
}

impl From<Program> for Target {
    fn from(program: Program) -> Self {
        Self::of_stream(program.name(), move |label, limit| program.spawn(label, limit))
    }
}

impl From<Arc<dyn Endpoint>> for Target {
    fn from(endpoint: Arc<dyn Endpoint>) -> Self {
        Self { shown: String::new(), transport: Transport::InProcess(endpoint) }
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Target").field(&self.shown).finish()
    }
}
