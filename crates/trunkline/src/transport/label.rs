//! A server's name in messages, the redaction of its output, and the tracer for its traffic.

use std::fmt;
use std::sync::Arc;

use crate::Error;
use crate::trace::LinkTracer;
use crate::wire::excerpt;

type Redact = dyn Fn(&str) -> String + Send + Sync;

#[derive(Clone)]
pub(crate) struct Label {
    /// Such as `server "files"`.
    pub(crate) name: Arc<str>,
    pub(crate) redact: Arc<Redact>,
    pub(crate) trace: Option<Arc<LinkTracer>>,
}

impl Label {
    pub(crate) fn closed(&self) -> Error {
        Error::transport(format!("{self} is closed"))
    }

    /// The server's text, redacted and shortened for the log.
    pub(crate) fn quote(&self, text: &str) -> String {
        excerpt(&(self.redact)(text)).into_owned()
    }
}

impl Default for Label {
    fn default() -> Self {
        Self { name: "the server".into(), redact: Arc::new(str::to_owned), trace: None }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.name, f)
    }
}
