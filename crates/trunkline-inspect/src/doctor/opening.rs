//! The first exchange: which eras and revisions the server speaks.

use std::time::Duration;

use serde_json::{Value, json};
use trunkline::Era;
use trunkline::wire::{Object, VERSION, code, method};

use super::report::{Check, Findings, Layer};
use super::wire::{Answer, INITIALIZE, Wire, client_info};

const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// How long the probe may go unanswered on stdio before `initialize` follows it.
const SILENCE: Duration = Duration::from_secs(2);

/// What the server said of itself.
pub(super) struct Opened {
    pub(super) is_modern: bool,
    pub(super) version: String,
    pub(super) result: Object,
}

impl Opened {
    pub(super) fn instructions(&self) -> String {
        self.result.text("instructions").unwrap_or_default().into()
    }
}

/// Opens as a client of both eras does, unless `era` names one.
pub(super) async fn open(
    wire: &mut Wire<'_>,
    era: Era,
    findings: &mut Findings,
) -> Result<Opened, Check> {
    let opened = match era {
        Era::Legacy => greet(wire).await?,
        Era::Modern => discovered(discover(wire).await?).map_err(|seen| {
            let check = Layer::Era.fail("unsupported", format!("It doesn't speak {VERSION}"));
            check.showing([seen]).advising("Leave out --era to see what it does speak.")
        })?,
        _ => detect(wire, findings).await?,
    };
    findings.add(Layer::Era.pass(format!("Speaks {}; no other era was tried", opened.version)));
    Ok(opened)
}

async fn detect(wire: &mut Wire<'_>, findings: &mut Findings) -> Result<Opened, Check> {
    let (probed, greeted) = probe(wire).await?;
    let status = wire.last_status();
    let seen = match probed {
        Some(Err(check)) if is_refusal(status) || check.name == "broken" => {
            return greet_after_refusal(wire, check, findings).await;
        }
        Some(Ok(answer)) => match discovered(answer) {
            Ok(opened) => {
                // It got both openings, and may have bound itself to the later one.
                if greeted.is_some_and(|it| it.is_ok()) {
                    wire.reopen().await?;
                    let _known = discover(wire).await?;
                }
                wire.version = Some(VERSION.into());
                return Ok(opened);
            }
            Err(seen) => seen,
        },
        Some(Err(check)) if check.name == "exited" => {
            wire.reopen().await?;
            let opened = greet(wire).await?;
            findings.add(exits_on_probe(check));
            return Ok(opened);
        }
        Some(Err(check)) if wire.is_http() && may_be_legacy(&check) => check.summary,
        Some(Err(check)) => return Err(check),
        None => {
            let advice = "Answer a method that you don't know with error -32601. Until then a \
                client that opens with this probe waits for its own timeout.";
            let summary = "It never answers server/discover, and does answer initialize";
            findings.add(Layer::Era.warn("silent-probe", summary).advising(advice));
            format!("{}: no answer", method::DISCOVER)
        }
    };
    let greeted = match greeted {
        Some(answer) => accept(wire, answer).await,
        None => greet(wire).await,
    };
    let opened = match greeted {
        // Its answer to the probe was its last act.
        Err(check) if check.name == "exited" => {
            wire.reopen().await?;
            let opened = greet(wire).await?;
            findings.add(exits_on_probe(check));
            opened
        }
        Err(check) if check.layer == Layer::Era => return Err(check.showing([seen])),
        greeted => greeted?,
    };
    if is_refusal(status) {
        findings.add(refuses_probe().showing([&seen]));
    }
    findings.add(legacy_only(&opened.version).showing([seen]));
    Ok(opened)
}

/// What some legacy servers answer to a method that they don't know.
fn is_refusal(status: Option<u16>) -> bool {
    matches!(status, Some(401 | 403 | 500..))
}

async fn greet_after_refusal(
    wire: &mut Wire<'_>,
    refusal: Check,
    findings: &mut Findings,
) -> Result<Opened, Check> {
    match greet(wire).await {
        Ok(opened) => {
            findings.add(refuses_probe().showing([refusal.summary]).showing(refusal.evidence));
            findings.add(legacy_only(&opened.version));
            Ok(opened)
        }
        // That is all a modern server has to say to `initialize`.
        Err(check) if matches!(check.name, "unsupported" | "path" | "status") => Err(refusal),
        Err(check) if check.layer == Layer::Http && refusal.layer == Layer::Authorization => {
            Err(refusal)
        }
        Err(check) => Err(check),
    }
}

type Probed = (Option<Result<Answer, Check>>, Option<Answer>);

/// The answers to `server/discover` and, if that was slow, to `initialize`. Silence may be a legacy
/// server or a slow start, and only the order of the answers tells which.
async fn probe(wire: &mut Wire<'_>) -> Result<Probed, Check> {
    if wire.is_http() {
        return Ok((Some(discover(wire).await), None));
    }
    let wait = SILENCE.min(wire.timeout / 2);
    wire.version = Some(VERSION.into());
    let probe = wire.post(method::DISCOVER, json!({})).await;
    if let Some(probed) = wire.answer_within(&[probe], wait).await {
        return Ok((Some(probed.map(|(_, answer)| answer)), None));
    }
    wire.version = None;
    let hello = wire.post(INITIALIZE, hello()).await;
    let Some(first) = wire.answer_within(&[probe, hello], wire.timeout - wait).await else {
        return Err(wire.silence("server/discover or initialize", wire.timeout));
    };
    Ok(match first {
        Err(check) => (Some(Err(check)), None),
        Ok((id, answer)) if id == probe => {
            let greeted = wire.answer_within(&[hello], wire.timeout).await;
            (Some(Ok(answer)), greeted.and_then(Result::ok).map(|(_, answer)| answer))
        }
        Ok((_, answer)) => {
            let probed = wire.answer_within(&[probe], wait / 2).await;
            (probed.map(|it| it.map(|(_, answer)| answer)), Some(answer))
        }
    })
}

/// A legacy server may refuse the probe in any way. These refusals say nothing of the era.
fn may_be_legacy(check: &Check) -> bool {
    matches!(check.layer, Layer::Http | Layer::Framing)
        && !matches!(check.name, "silent" | "gateway" | "busy" | "flood")
}

async fn discover(wire: &mut Wire<'_>) -> Result<Answer, Check> {
    wire.version = Some(VERSION.into());
    wire.ask(method::DISCOVER, json!({})).await
}

/// The error is what came in place of a discovery of our revision.
fn discovered(answer: Answer) -> Result<Opened, String> {
    let result = answer.map_err(|refusal| format!("{}: {refusal}", method::DISCOVER))?;
    let versions = result.get("supportedVersions").and_then(|it| it.decode::<Vec<String>>().ok());
    match versions {
        Some(versions) if versions.iter().any(|it| it == VERSION) => {
            Ok(Opened { is_modern: true, version: VERSION.into(), result })
        }
        Some(versions) => Err(format!("{}: supports only {versions:?}", method::DISCOVER)),
        None => Err(format!("{}: a result with no supportedVersions", method::DISCOVER)),
    }
}

/// The legacy handshake, on the old HTTP transport if the URL has only that.
pub(super) async fn greet(wire: &mut Wire<'_>) -> Result<Opened, Check> {
    wire.version = None;
    let answer = match wire.ask(INITIALIZE, hello()).await {
        Err(check) if check.layer == Layer::Http && may_be_legacy(&check) => {
            wire.find_endpoint(check).await?;
            wire.ask(INITIALIZE, hello()).await?
        }
        answer => answer?,
    };
    accept(wire, answer).await
}

async fn accept(wire: &mut Wire<'_>, answer: Answer) -> Result<Opened, Check> {
    let result = answer.map_err(|refusal| {
        let advice = match refusal.code {
            code::UNSUPPORTED_VERSION => "Use a client of a revision that it lists.",
            _ => "Check that this is an MCP server, and read its log. With --era, try the other.",
        };
        let check = Layer::Era.fail("unsupported", "It refuses to open a conversation");
        check.showing([format!("{INITIALIZE}: {refusal}")]).advising(advice)
    })?;
    let version = result.text("protocolVersion").unwrap_or_default().into_owned();
    if version == VERSION {
        return Err(wants_session().showing([format!("{INITIALIZE}: protocolVersion {VERSION}")]));
    }
    if !LEGACY.contains(&&*version) {
        let advice = format!("Answer {INITIALIZE} with one of {}.", LEGACY.join(", "));
        let check = Layer::Era.fail("version", "It answers with a revision that doesn't exist");
        return Err(check.showing([format!("protocolVersion: {version:?}")]).advising(advice));
    }
    let info = result.object("serverInfo").unwrap_or_default();
    if info.text("name").is_none() || info.text("version").is_none() {
        let advice = "Add serverInfo with both. The official SDKs' clients refuse it without.";
        let summary = "Its answer to initialize lacks serverInfo.name or serverInfo.version";
        return Err(Layer::Era.fail("handshake", summary).advising(advice));
    }
    wire.version = Some(version.clone());
    wire.notify("notifications/initialized").await?;
    Ok(Opened { is_modern: false, version, result })
}

fn hello() -> Value {
    json!({ "protocolVersion": LEGACY[0], "capabilities": {}, "clientInfo": client_info() })
}

fn exits_on_probe(exit: Check) -> Check {
    let advice = "Answer a method that you don't know with error -32601, and keep running. A \
        client that opens with this probe must otherwise start the server twice, or gives up.";
    let summary = "It exits when its first request is server/discover";
    Layer::Era.warn("exits-on-probe", summary).showing(exit.evidence).advising(advice)
}

fn refuses_probe() -> Check {
    let advice = "Answer a method that you don't know with error -32601, under status 200, 400 or \
        404. A client that opens with this probe may take anything else for an outage, and give up.";
    let summary = "It fails or denies server/discover, and does answer initialize";
    Layer::Era.warn("refuses-probe", summary).advising(advice)
}

fn legacy_only(version: &str) -> Check {
    let summary = format!(
        "Legacy only ({version}). That shuts out clients that speak only {VERSION}, such as the \
         Inspector with --protocol-era modern. Claude Code and Codex fall back to initialize"
    );
    let advice = "Upgrade the server's SDK, or put `trunkline serve` in front: it speaks both.";
    Layer::Era.warn("legacy-only", summary).advising(advice)
}

pub(super) fn modern_only() -> Check {
    let summary = format!(
        "Modern only ({VERSION}). That shuts out clients that open with initialize: Codex over \
         HTTP and the Inspector, as they come, and all that are built on the TypeScript SDK 1.x"
    );
    let advice = "Answer initialize too, or put `trunkline serve` in front: it speaks both.";
    Layer::Era.warn("modern-only", summary).advising(advice)
}

pub(super) fn wants_session() -> Check {
    let advice = format!(
        "Under {VERSION} each request stands alone, so serve it with no initialize and no \
         Mcp-Session-Id. Or stop offering that revision, and clients will fall back."
    );
    let summary = format!("It offers {VERSION}, and still wants a session");
    Layer::Era.fail("session", summary).advising(advice)
}
