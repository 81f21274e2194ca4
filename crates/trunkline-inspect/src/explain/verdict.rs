//! Classifies a response, or an HTTP failure, into an outcome and the layer that decided it.

use trunkline::client;
use trunkline::model::ToolOutput;
use trunkline::wire::{Object, Raw, Reply, Request, code, method};
use trunkline::{Error, Outcome, Result};

use super::sdk_errors::{Meaning, recognise};
use super::tool_lists::ToolLookup;
use super::{Layer, LayerStatus, brief};

#[derive(Debug)]
pub(super) struct Verdict {
    pub(super) outcome: Outcome,
    /// The last layer that the call reached.
    pub(super) layer: (Layer, LayerStatus),
    pub(super) detail: String,
    pub(super) evidence: Vec<String>,
    pub(super) doubt: Option<&'static str>,
    pub(super) code: Option<i64>,
}

impl Verdict {
    pub(super) fn new(outcome: Outcome, detail: impl Into<String>) -> Self {
        let (layer, detail) = (layer_of(outcome), detail.into());
        Self { outcome, layer, detail, evidence: Vec::new(), doubt: None, code: None }
    }

    /// For a refusal that is no fault.
    pub(super) fn harmless(why: &str, refusal: String) -> Self {
        let (layer, evidence) = ((Layer::Protocol, LayerStatus::Refused), vec![refusal]);
        Self { layer, evidence, ..Self::new(Outcome::Ok, format!("No fault: {why}")) }
    }

    /// `listed` is called only for a tool call that failed.
    pub(super) fn of_answer(
        request: &Request,
        answer: Result<Reply>,
        listed: impl FnOnce() -> ToolLookup,
    ) -> Self {
        let is_call = request.method() == method::CALL_TOOL;
        let has_failed = !answer.as_ref().is_ok_and(|reply| !reply.is_true("isError"));
        let listed = if is_call && has_failed { listed() } else { ToolLookup::Unseen };
        let tools = match &listed {
            ToolLookup::Unseen => None,
            ToolLookup::Absent => Some(&[][..]),
            ToolLookup::Present(tool, _) => Some(std::slice::from_ref(tool)),
        };
        let error = match client::classify(request, answer, tools) {
            Ok(reply) if reply.needs_input() => {
                return Self::new(Outcome::InputRequired, "The server asked for input");
            }
            Ok(reply) => return Self::new(Outcome::Ok, summary(reply)),
            Err(error) => error,
        };
        let mut verdict = Self::of_error(&error);
        if is_labelled(&error) {
            verdict.evidence.push(format!("The server labelled the failure {}", error.outcome()));
            if verdict.layer.0 < Layer::Protocol && verdict.outcome != Outcome::Denied {
                verdict.layer = (Layer::Tool, LayerStatus::Failed);
                verdict.evidence.push("It lies behind this server, which did answer".into());
            }
            verdict.add_list_evidence(&listed);
        } else if is_call {
            verdict.refine(request, &error, &listed);
        }
        verdict
    }

    fn of_error(error: &Error) -> Self {
        let said = Some(brief(error.message())).filter(|it| !it.is_empty());
        let mut verdict = Self::new(error.outcome(), said.unwrap_or("It gave no reason".into()));
        verdict.code = error.code();
        if let Some(code) = error.code() {
            let data = error.data().map(|data| format!(", with data {}", brief(data.json())));
            verdict.evidence.push(format!("JSON-RPC error {code}{}", data.unwrap_or_default()));
        } else if error.output().is_some() {
            verdict.evidence.push("A result with isError: true".into());
        }
        verdict
    }

    /// Refines the SDK's outcome from the error's wording and the server's tool list.
    fn refine(&mut self, request: &Request, error: &Error, listed: &ToolLookup) {
        let wording = recognise(error.message(), request.name());
        let is_vague = self.outcome == Outcome::Protocol
            && self.code == Some(code::INVALID_PARAMS)
            && !request.is_retry()
            && !["_meta", "initializ"].iter().any(|it| error.message().contains(it));
        if self.outcome == Outcome::InputRequired
            || (self.outcome == Outcome::Protocol && wording.is_none() && !is_vague)
        {
            return;
        }
        self.evidence.extend(wording.map(|(_, whose)| format!("That is the wording of {whose}")));
        self.add_list_evidence(listed);
        (self.outcome, self.doubt) = classify(self.outcome, wording.map(|(it, _)| it), listed);
        self.layer = layer_of(self.outcome);
    }

    fn add_list_evidence(&mut self, listed: &ToolLookup) {
        self.evidence.extend(match listed {
            ToolLookup::Absent => Some("The server's last tools/list has no such tool".into()),
            ToolLookup::Present(_, Some(fault)) => {
                Some(format!("The arguments don't fit the listed schema: {}", brief(fault)))
            }
            _ => None,
        });
    }

    /// For an HTTP response that isn't an MCP message. `body` is what it held instead.
    pub(super) fn of_status(status: u16, body: Option<&str>) -> Self {
        let outcome = if matches!(status, 401 | 403) { Outcome::Auth } else { Outcome::Http };
        let detail = match status {
            401 => "Authorization stopped it (HTTP 401): no valid credential".into(),
            403 => "Authorization stopped it (HTTP 403): access was refused".into(),
            300..500 => format!("HTTP {status} with no MCP message"),
            _ => format!(
                "HTTP {status} with no MCP message: the infrastructure's error, not the protocol's"
            ),
        };
        let mut verdict = Self::new(outcome, detail);
        let is_recorded = body.is_some();
        let body = body.map(brief).filter(|it| !it.is_empty());
        verdict.evidence.extend(body.map(|body| format!("The body says: {body}")));
        let doubt = match status {
            300..400 => "This is a redirect. A client that follows it sends the request again",
            400 if !is_recorded => {
                "The file lacks the body, which may have held an MCP error: then the fault is the protocol's"
            }
            400 | 406 | 413 | 415 | 422 => {
                "A proxy may have sent this, or the server itself: some SDKs refuse a bad request without an MCP error"
            }
            403 => "A 403 can also come from a check of Origin or Host, or from a firewall",
            404 | 405 => {
                "The path may be wrong, the session may have ended, or the server may speak only the old SSE transport"
            }
            500 | 502 | 504 => {
                "This doesn't show whether the request reached the server: the call may have run"
            }
            _ => return verdict,
        };
        Self { doubt: Some(doubt), ..verdict }
    }
}

/// The outcome that the wording and the tool list support, and any cause that they can't rule out.
fn classify(
    so_far: Outcome,
    wording: Option<Meaning>,
    listed: &ToolLookup,
) -> (Outcome, Option<&'static str>) {
    use Meaning::{Ambiguous, BadArgs, Missing};
    use Outcome::{InvalidArguments, Protocol, ToolFailed, UnknownTool};
    use ToolLookup::{Absent, Present, Unseen};
    let (outcome, doubt) = match (so_far, wording, listed) {
        (ToolFailed, Some(Missing), Present(..)) => (
            ToolFailed,
            "The tool was listed. Either it has gone since, or it ran and passed on another server's error",
        ),
        (UnknownTool, _, Present(..)) | (_, Some(Missing), Present(..)) => (
            UnknownTool,
            "The tool was listed. It may have gone since, or that list was another caller's or instance's",
        ),
        (UnknownTool, ..) | (_, Some(Missing), _) => return (UnknownTool, None),
        (InvalidArguments, _, Present(_, None)) | (_, Some(BadArgs), Present(_, None)) => (
            InvalidArguments,
            "The listed schema shows no fault in the arguments. Either the server checks more than it lists, or the tool ran and its own validation failed",
        ),
        (InvalidArguments, ..) | (_, Some(BadArgs), _) | (Protocol, _, Present(_, Some(_))) => {
            return (InvalidArguments, None);
        }
        (Protocol, _, Absent) => return (UnknownTool, None),
        (Protocol, _, Unseen) => (
            Protocol,
            "-32602 stands for an unknown tool and for bad arguments alike, and the file has no tools/list to tell which",
        ),
        (ToolFailed, Some(Ambiguous), Present(_, Some(_))) => (
            InvalidArguments,
            "The server hides the cause. It may also have taken these arguments and failed later: its log tells",
        ),
        (ToolFailed, Some(Ambiguous), Unseen) => (
            ToolFailed,
            "The server says this both for arguments that it refused and for a tool that failed: its log tells which",
        ),
        (ToolFailed, _, Present(_, Some(_))) => (
            ToolFailed,
            "The server may have refused these arguments without running the tool: its words don't tell",
        ),
        (ToolFailed, _, Absent) => {
            (ToolFailed, "The tool may not exist, or the server may run tools that it doesn't list")
        }
        _ => return (so_far, None),
    };
    (outcome, Some(doubt))
}

fn layer_of(outcome: Outcome) -> (Layer, LayerStatus) {
    match outcome {
        Outcome::Ok => (Layer::Tool, LayerStatus::Ok),
        Outcome::ToolFailed => (Layer::Tool, LayerStatus::Failed),
        Outcome::InvalidArguments => (Layer::Tool, LayerStatus::Refused),
        Outcome::InputRequired => (Layer::Tool, LayerStatus::Unfinished),
        Outcome::UnknownTool => (Layer::Protocol, LayerStatus::Refused),
        Outcome::Transport => (Layer::Transport, LayerStatus::Failed),
        Outcome::Http => (Layer::Http, LayerStatus::Failed),
        Outcome::Auth | Outcome::Denied => (Layer::Authorization, LayerStatus::Refused),
        Outcome::OutcomeUnknown | Outcome::Cancelled => (Layer::Transport, LayerStatus::Unfinished),
        _ => (Layer::Protocol, LayerStatus::Failed),
    }
}

fn is_labelled(error: &Error) -> bool {
    let meta = error.output().and_then(|output| output.object("_meta"));
    let holder = meta.or_else(|| error.data()?.object());
    holder.is_some_and(|it| it.text(Outcome::KEY).as_deref() == Some(error.outcome().as_str()))
}

fn summary(reply: Reply) -> String {
    for list in ["tools", "prompts", "resources", "resourceTemplates", "contents", "messages"] {
        if let Some(items) = reply.get(list).and_then(Raw::items) {
            return format!("{list}: {}", items.len());
        }
    }
    if let Some(version) = reply.get("protocolVersion").or(reply.get("supportedVersions")) {
        return format!("The server speaks {}", brief(version.json()));
    }
    let output = ToolOutput::from(Object::from(reply));
    let text = Some(brief(&output.text())).filter(|it| !it.is_empty());
    let structured = || output.get("structuredContent").map(|it| brief(it.json()));
    text.or_else(structured).unwrap_or("The server answered".into())
}
