//! Recognises the gateway in a list of servers.
//!
//! A client that uses the gateway has an entry for it, in the very file that the gateway reads.
//! Starting that entry would start gateways without end, and connecting to it would loop calls.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use url::{Host, Url};

use crate::environment::same_file;
use crate::{Environment, Transport};

/// Programs that run their arguments on this machine, unlike `ssh` or `docker`.
const LAUNCHERS: [&str; 7] = ["env", "sh", "bash", "zsh", "cmd", "powershell", "pwsh"];

/// Programs that relay stdio to a URL, for clients that can only start processes.
const BRIDGES: [&str; 2] = ["mcp-remote", "mcp-proxy"];

/// Whether the entry runs `trunkline serve`.
pub(crate) fn starts_gateway(transport: &Transport, environment: &Environment) -> bool {
    let Transport::Stdio { command, args, .. } = transport else { return false };
    let is_gateway = |program: &str| {
        program_name(program) == "trunkline"
            || environment.executable.as_deref().is_some_and(|own| {
                own.file_name() == Some(program.as_ref()) || same_file(own, Path::new(program))
            })
    };
    if is_gateway(command) {
        return serves(args.iter().map(String::as_str));
    }
    LAUNCHERS.contains(&program_name(command).as_str()) && {
        let words = args.iter().flat_map(|argument| argument.split_whitespace());
        let words: Vec<_> = words.map(|word| word.trim_matches(['"', '\''])).collect();
        (0..words.len()).any(|at| is_gateway(words[at]) && serves(words[at + 1..].iter().copied()))
    }
}

/// The file that a gateway's command line serves, unless that depends on where its client starts it.
pub(crate) fn served_file(command: &[String], environment: &Environment) -> Option<PathBuf> {
    let named = serve_flag(command, "--config")?;
    environment.resolve(Path::new(""), Path::new(&named)).filter(|path| path.is_absolute())
}

/// The value of a flag after `serve`, even inside a shell's script.
pub(crate) fn serve_flag(command: &[String], flag: &str) -> Option<String> {
    let split = |word: &String| match word.contains(" serve ") {
        true => shlex::split(word).unwrap_or_default(),
        false => vec![word.clone()],
    };
    let mut words = command.iter().flat_map(split).skip_while(|word| word != "serve");
    while let Some(word) = words.next() {
        match word.split_once('=') {
            Some((name, value)) if name == flag => return Some(value.into()),
            None if word == flag => return words.next(),
            _ => {}
        }
    }
    None
}

/// The last part of a path of any platform, in lower case and without `.exe`.
fn program_name(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path).to_ascii_lowercase();
    name.trim_end_matches(".exe").into()
}

fn serves<'a>(mut args: impl Iterator<Item = &'a str>) -> bool {
    while let Some(argument) = args.next() {
        match argument {
            "--state" => _ = args.next(),
            flag if flag.starts_with('-') => {}
            subcommand => return subcommand == "serve",
        }
    }
    false
}

/// Whether the entry connects to a gateway that listens on `listen` or is known as `public_url`.
pub(crate) fn connects_to(
    transport: &Transport,
    listen: SocketAddr,
    public_url: Option<&str>,
) -> bool {
    let is_bridge = |word: &String| BRIDGES.iter().any(|bridge| word.contains(bridge));
    let urls = match transport {
        Transport::Http { urls, .. } => urls,
        Transport::Stdio { command, args, .. } if args.iter().chain([command]).any(is_bridge) => {
            args
        }
        _ => return false,
    };
    urls.iter().filter_map(|url| Url::parse(url).ok()).any(|url| {
        reaches(&url, listen) || public_url.is_some_and(|public_url| is_under(&url, public_url))
    })
}

pub(crate) fn reaches(url: &Url, listen: SocketAddr) -> bool {
    let own = listen.ip().to_canonical();
    let is_localhost = own == Ipv4Addr::LOCALHOST || own == Ipv6Addr::LOCALHOST;
    let is_own = |ip: IpAddr| {
        ip == own
            || (ip.is_loopback() && own.is_unspecified())
            || (ip.is_unspecified() && is_localhost)
    };
    url.port_or_known_default() == Some(listen.port())
        && match url.host() {
            Some(Host::Domain(name)) => {
                name == "localhost" && (is_localhost || own.is_unspecified())
            }
            Some(Host::Ipv4(ip)) => is_own(ip.into()),
            Some(Host::Ipv6(ip)) => is_own(ip.to_canonical()),
            None => false,
        }
}

/// The proxy may serve other things from other paths of the same host.
fn is_under(url: &Url, public_url: &str) -> bool {
    let plain = url.origin().ascii_serialization() + url.path();
    let rest = plain.trim_end_matches('/').strip_prefix(public_url);
    rest.is_some_and(|rest| matches!(rest, "" | "/mcp") || rest.starts_with("/mcp/"))
}
