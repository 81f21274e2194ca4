//! The era layer: probes with `server/discover` and `initialize` to learn the server's revisions.

use std::time::Duration;

use serde_json::{Value, json};
use trunkline::Era;
use trunkline::wire::{Object, VERSION, code, method};

use super::client::{Answer, Client, client_info};
use super::report::{Check, Findings, Layer};
use crate::protocol::INITIALIZE;

const LEGACY_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// How long the probe may go unanswered on stdio before `initialize` follows it.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// The outcome of a successful `server/discover` or `initialize`.
pub(super) struct Handshake {
    pub(super) is_modern: bool,
    pub(super) version: String,
    pub(super) result: Object,
}

/// Detects the era as a client of both eras would, unless `era` names one.
pub(super) async fn open(
    client: &mut Client,
    era: Era,
    findings: &mut Findings,
) -> Result<Handshake, Check> {
    let opened = match era {
        Era::Legacy => initialize(client).await?,
        Era::Modern => discovered(discover(client).await?).map_err(|seen| {
            let check = Layer::Era.fail("unsupported", format!("It doesn't speak {VERSION}"));
            check.evidence([seen]).advice("Leave out --era to see what it does speak.")
        })?,
        _ => detect(client, findings).await?,
    };
    findings.add(Layer::Era.pass(format!("Speaks {}; no other era was tried", opened.version)));
    Ok(opened)
}

async fn detect(client: &mut Client, findings: &mut Findings) -> Result<Handshake, Check> {
    let (probed, initialized) = probe(client).await?;
    let status = client.last_status();
    let seen = match probed {
        Some(Err(check)) if is_refusal(status) || check.name == "broken" => {
            return initialize_after_refusal(client, check, findings).await;
        }
        Some(Ok(answer)) => match discovered(answer) {
            Ok(opened) => {
                // It got both handshakes, and may have locked itself to the later one.
                if initialized.is_some_and(|it| it.is_ok()) {
                    client.reopen().await?;
                    let _known = discover(client).await?;
                }
                client.version = Some(VERSION.into());
                return Ok(opened);
            }
            Err(seen) => seen,
        },
        Some(Err(check)) if check.name == "exited" => {
            return restart(client, check, findings).await;
        }
        Some(Err(check)) if client.is_http() && may_be_legacy(&check) => check.summary,
        Some(Err(check)) => return Err(check),
        None => {
            let advice = "Answer a method that you don't know with error -32601. Until then a \
                client that opens with this probe waits for its own timeout.";
            let summary = "It never answers server/discover, and does answer initialize";
            findings.add(Layer::Era.warn("silent-probe", summary).advice(advice));
            format!("{}: no answer", method::DISCOVER)
        }
    };
    let initialized = match initialized {
        Some(answer) => accept(client, answer).await,
        None => initialize(client).await,
    };
    let opened = match initialized {
        // It answered the probe and then exited.
        Err(check) if check.name == "exited" => restart(client, check, findings).await?,
        Err(check) if check.layer == Layer::Era => return Err(check.evidence([seen])),
        initialized => initialized?,
    };
    if is_refusal(status) {
        findings.add(refuses_probe().evidence([&seen]));
    }
    findings.add(legacy_only(&opened.version).evidence([seen]));
    Ok(opened)
}

/// Some legacy servers answer an unknown method with these statuses.
fn is_refusal(status: Option<u16>) -> bool {
    matches!(status, Some(401 | 403 | 500..))
}

async fn initialize_after_refusal(
    client: &mut Client,
    refusal: Check,
    findings: &mut Findings,
) -> Result<Handshake, Check> {
    match initialize(client).await {
        Ok(opened) => {
            findings.add(refuses_probe().evidence([refusal.summary]).evidence(refusal.evidence));
            findings.add(legacy_only(&opened.version));
            Ok(opened)
        }
        // A modern server refuses `initialize` like this, so the first failure is the real one.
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
async fn probe(client: &mut Client) -> Result<Probed, Check> {
    if client.is_http() {
        return Ok((Some(discover(client).await), None));
    }
    let wait = PROBE_TIMEOUT.min(client.timeout / 2);
    client.version = Some(VERSION.into());
    let probe = client.send(method::DISCOVER, json!({})).await;
    if let Some(probed) = client.answer_within(&[probe], wait).await {
        return Ok((Some(probed.map(|(_, answer)| answer)), None));
    }
    client.version = None;
    let init = client.send(INITIALIZE, initialize_params()).await;
    let Some(first) = client.answer_within(&[probe, init], client.timeout - wait).await else {
        return Err(client.timed_out("server/discover or initialize", client.timeout));
    };
    Ok(match first {
        Err(check) => (Some(Err(check)), None),
        Ok((id, answer)) if id == probe => {
            let initialized = client.answer_within(&[init], client.timeout).await;
            (Some(Ok(answer)), initialized.and_then(Result::ok).map(|(_, answer)| answer))
        }
        Ok((_, answer)) => {
            let probed = client.answer_within(&[probe], wait / 2).await;
            (probed.map(|it| it.map(|(_, answer)| answer)), Some(answer))
        }
    })
}

/// A legacy server may refuse the probe in any way, but the excluded faults don't indicate an era.
fn may_be_legacy(check: &Check) -> bool {
    matches!(check.layer, Layer::Http | Layer::Framing)
        && !matches!(check.name, "silent" | "gateway" | "busy" | "flood")
}

async fn discover(client: &mut Client) -> Result<Answer, Check> {
    client.version = Some(VERSION.into());
    client.request(method::DISCOVER, json!({})).await
}

/// The error describes what came instead of a discovery result for our revision.
fn discovered(answer: Answer) -> Result<Handshake, String> {
    let result = answer.map_err(|refusal| format!("{}: {refusal}", method::DISCOVER))?;
    let versions = result.get("supportedVersions").and_then(|it| it.decode::<Vec<String>>().ok());
    match versions {
        Some(versions) if versions.iter().any(|it| it == VERSION) => {
            Ok(Handshake { is_modern: true, version: VERSION.into(), result })
        }
        Some(versions) => Err(format!("{}: supports only {versions:?}", method::DISCOVER)),
        None => Err(format!("{}: a result with no supportedVersions", method::DISCOVER)),
    }
}

/// The legacy handshake, on the old HTTP transport if the URL has only that.
pub(super) async fn initialize(client: &mut Client) -> Result<Handshake, Check> {
    client.version = None;
    let answer = match client.request(INITIALIZE, initialize_params()).await {
        Err(check) if check.layer == Layer::Http && may_be_legacy(&check) => {
            client.find_endpoint(check).await?;
            client.request(INITIALIZE, initialize_params()).await?
        }
        answer => answer?,
    };
    accept(client, answer).await
}

async fn accept(client: &mut Client, answer: Answer) -> Result<Handshake, Check> {
    let result = answer.map_err(|refusal| {
        let advice = match refusal.code {
            code::UNSUPPORTED_VERSION => "Use a client of a revision that it lists.",
            _ => "Check that this is an MCP server, and read its log. With --era, try the other.",
        };
        let check = Layer::Era.fail("unsupported", "It refuses to open a conversation");
        check.evidence([format!("{INITIALIZE}: {refusal}")]).advice(advice)
    })?;
    let version = result.text("protocolVersion").unwrap_or_default().into_owned();
    if version == VERSION {
        return Err(wants_session().evidence([format!("{INITIALIZE}: protocolVersion {VERSION}")]));
    }
    if !LEGACY_VERSIONS.contains(&&*version) {
        let advice = format!("Answer {INITIALIZE} with one of {}.", LEGACY_VERSIONS.join(", "));
        let check = Layer::Era.fail("version", "It answers with a revision that doesn't exist");
        return Err(check.evidence([format!("protocolVersion: {version:?}")]).advice(advice));
    }
    let info = result.object("serverInfo").unwrap_or_default();
    if info.text("name").is_none() || info.text("version").is_none() {
        let advice = "Add serverInfo with both. The official SDKs' clients refuse it without.";
        let summary = "Its answer to initialize lacks serverInfo.name or serverInfo.version";
        return Err(Layer::Era.fail("handshake", summary).advice(advice));
    }
    client.version = Some(version.clone());
    client.notify("notifications/initialized").await?;
    Ok(Handshake { is_modern: false, version, result })
}

fn initialize_params() -> Value {
    json!({ "protocolVersion": LEGACY_VERSIONS[0], "capabilities": {}, "clientInfo": client_info() })
}

/// For a server that exited on the probe: starts it again, and sends `initialize` first.
async fn restart(
    client: &mut Client,
    exit: Check,
    findings: &mut Findings,
) -> Result<Handshake, Check> {
    client.reopen().await?;
    let opened = initialize(client).await?;
    let advice = "Answer a method that you don't know with error -32601, and keep running. A \
        client that opens with this probe must otherwise start the server twice, or gives up.";
    let summary = "It exits when its first request is server/discover";
    let check = Layer::Era.warn("exits-on-probe", summary);
    findings.add(check.evidence(exit.evidence).advice(advice));
    Ok(opened)
}

fn refuses_probe() -> Check {
    let advice = "Answer a method that you don't know with error -32601, under status 200, 400 or \
        404. A client that opens with this probe may take anything else for an outage, and give up.";
    let summary = "It fails or denies server/discover, and does answer initialize";
    Layer::Era.warn("refuses-probe", summary).advice(advice)
}

fn legacy_only(version: &str) -> Check {
    let summary = format!(
        "Legacy only ({version}). That shuts out clients that speak only {VERSION}, such as the \
         Inspector with --protocol-era modern. Claude Code and Codex fall back to initialize"
    );
    let advice = "Upgrade the server's SDK, or put `trunkline serve` in front: it speaks both.";
    Layer::Era.warn("legacy-only", summary).advice(advice)
}

pub(super) fn modern_only() -> Check {
    let summary = format!(
        "Modern only ({VERSION}). That shuts out clients that open with initialize: Codex over \
         HTTP and the Inspector, as they come, and all that are built on the TypeScript SDK 1.x"
    );
    let advice = "Answer initialize too, or put `trunkline serve` in front: it speaks both.";
    Layer::Era.warn("modern-only", summary).advice(advice)
}

pub(super) fn wants_session() -> Check {
    let advice = format!(
        "Under {VERSION} each request stands alone, so serve it with no initialize and no \
         Mcp-Session-Id. Or stop offering that revision, and clients will fall back."
    );
    let summary = format!("It offers {VERSION}, and still wants a session");
    Layer::Era.fail("session", summary).advice(advice)
}
