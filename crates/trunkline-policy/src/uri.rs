//! Normalises resource URIs, so that no other spelling gets past a forbid.
//!
//! The server is sent the URI as the caller wrote it, and servers read URIs in many ways. Where they
//! could disagree about which resource is meant, each reading is judged or the URI is refused.

use percent_encoding::percent_decode_str;
use url::Url;

use super::glob::Glob;

pub(super) const MAX_LENGTH: usize = 64 * 1024;
pub(super) const WEB_SCHEMES: [&str; 5] = ["http:", "https:", "ws:", "wss:", "ftp:"];

pub(super) struct Readings {
    /// Decoded, with scheme and host in lower case, and no `.`, `..` or empty segment.
    pub(super) normal: String,
    /// For a server that ignores a query or a fragment, if there is one.
    pub(super) without_query: Option<String>,
    /// For a server that ignores a fragment, a last `/`, a user, a port or a file's host.
    pub(super) others: Vec<String>,
}

/// Why a URI is refused. It completes "the URI …".
type Refusal = &'static str;

pub(super) fn read(uri: &str) -> Result<Readings, Refusal> {
    if uri.len() > MAX_LENGTH {
        return Err("is longer than the policy's limit of 64 KiB");
    }
    let (body, tail) = uri.split_at(uri.find(['?', '#']).unwrap_or(uri.len()));
    let (query, fragment) = tail.split_at(tail.find('#').unwrap_or(tail.len()));
    let (query, fragment) = (decode(query)?, decode(fragment)?);
    if query.split(['/', '=']).chain(fragment.split('/')).any(|segment| segment == "..") {
        return Err("has `..` in its query or fragment");
    }
    let (scheme, rest) = split_scheme(body);
    let (authority, path) = authority_and_path(&scheme, rest)?;
    let path = resolve(&path)?;

    let spell = |authority: Option<&str>, path: &str| match authority {
        Some(authority) => format!("{scheme}//{authority}{path}"),
        None => format!("{scheme}{path}"),
    };
    let authority = authority.as_deref();
    let host = authority.map(|it| if scheme == "file:" { "" } else { host(it) });
    let bare = spell(authority, &path);
    let normal = format!("{bare}{query}{fragment}");
    let without_query = (!tail.is_empty()).then_some(bare);

    let mut others = Vec::new();
    for authority in [authority, host] {
        for path in [&path, path.strip_suffix('/').filter(|_| path != "/").unwrap_or(&path)] {
            others.extend([spell(authority, path), spell(authority, path) + &query]);
        }
        if scheme != "file:" && !WEB_SCHEMES.contains(&&*scheme) && path == "/" {
            others.push(spell(authority, ""));
        }
    }
    others.sort();
    others.dedup();
    others.retain(|other| *other != normal && Some(other) != without_query.as_ref());
    Ok(Readings { normal, without_query, others })
}

/// The URIs that a template may stand for.
pub(super) fn expansions(template: &str) -> Glob {
    const WILDCARD: char = '\0';
    let mut pieces = template.split('{');
    let mut pattern = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        pattern.push(WILDCARD);
        pattern.push_str(piece.split_once('}').map_or("", |(_, after)| after));
    }
    Glob::with_wildcard(&normal_pattern(&pattern, WILDCARD), WILDCARD)
}

/// As much of the normal form as can be told when a `wildcard` may stand for any part.
pub(super) fn normal_pattern(pattern: &str, wildcard: char) -> String {
    let decoded = percent_decode_str(pattern).decode_utf8_lossy();
    let (scheme, rest) = split_scheme(&decoded);
    let (mut head, mut rest) = (scheme.clone(), rest);
    if let Some(inner) = rest.strip_prefix("//").filter(|_| !scheme.is_empty()) {
        let end = inner.find(['/', '?', '#', wildcard]).unwrap_or(inner.len());
        let mut authority = inner[..end].to_lowercase();
        rest = &inner[end..];
        if rest.starts_with('/') {
            let located = authority_and_path(&scheme, &format!("//{authority}/")).ok();
            authority = located.and_then(|(normal, _)| normal).unwrap_or(authority);
        }
        head = format!("{scheme}//{authority}");
    } else if scheme == "file:" && rest.starts_with('/') && !rest[1..].starts_with(wildcard) {
        head.push_str("//");
    }
    // Past a wildcard, `//` may be the one after a scheme or part of a query.
    let (path, unknown) = rest.split_at(rest.find(['?', '#', wildcard]).unwrap_or(rest.len()));
    let (directory, last) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    [&head, &resolve(directory).unwrap_or_else(|_| directory.into()), last, unknown].concat()
}

/// The scheme in lower case with its colon, if there is one, and the rest.
fn split_scheme(uri: &str) -> (String, &str) {
    let is_scheme = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c))
    };
    match uri.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) {
        Some((scheme, rest)) => (scheme.to_ascii_lowercase() + ":", rest),
        None => (String::new(), uri),
    }
}

/// The normal authority, if there is one, and the decoded path.
fn authority_and_path(scheme: &str, rest: &str) -> Result<(Option<String>, String), Refusal> {
    let decoded = decode(rest)?;
    if scheme.is_empty() && !split_scheme(&decoded).0.is_empty() {
        return Err("has an encoded scheme");
    }
    if WEB_SCHEMES.contains(&scheme) {
        let (authority, path) = split_authority(rest).ok_or("has no host")?;
        let url = Url::parse(&format!("{scheme}//{authority}/")).ok();
        let url = url.filter(|_| !authority.contains('@')).ok_or("has a user or no valid host")?;
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let path = if path.is_empty() { "/".into() } else { decode(path)? };
        return Ok((Some(format!("{host}{port}")), path));
    }
    match split_authority(&decoded) {
        Some(("." | "..", _)) => Err("has a dot segment for a host"),
        Some((authority, path)) => {
            let is_local = scheme == "file:" && authority.eq_ignore_ascii_case("localhost");
            Ok((Some(if is_local { String::new() } else { authority.to_lowercase() }), path.into()))
        }
        None if scheme != "file:" => Ok((None, decoded)),
        None if decoded.starts_with('/') => Ok((Some(String::new()), decoded)),
        None => Err("names a file by a relative path"),
    }
}

fn split_authority(rest: &str) -> Option<(&str, &str)> {
    let inner = rest.strip_prefix("//")?;
    Some(inner.split_at(inner.find('/').unwrap_or(inner.len())))
}

fn host(authority: &str) -> &str {
    let host = authority.rsplit('@').next().unwrap_or(authority);
    let is_port = |(_, port): &(&str, &str)| port.bytes().all(|byte| byte.is_ascii_digit());
    host.rsplit_once(':').filter(is_port).map_or(host, |(host, _)| host)
}

fn decode(text: &str) -> Result<String, Refusal> {
    let decoded = percent_decode_str(text).decode_utf8().map_err(|_| "is not UTF-8")?;
    if percent_decode_str(&decoded).ne(decoded.bytes()) {
        Err("is percent-encoded twice")
    } else if decoded.contains(|c: char| c.is_control() || c == '\\') {
        Err("has a control character or a backslash")
    } else if decoded.trim() != decoded {
        Err("starts or ends with a space")
    } else {
        Ok(decoded.into())
    }
}

fn resolve(path: &str) -> Result<String, Refusal> {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            // A URL parser takes `a//..` for `a`, and a file system for its parent.
            ".." if path.contains("//") => return Err("has both `..` and an empty segment"),
            ".." => drop(segments.pop().ok_or("climbs above its root with `..`")?),
            _ => segments.push(segment),
        }
    }
    let is_directory = matches!(path.rsplit('/').next(), Some("" | "." | ".."));
    let start = if path.starts_with('/') { "/" } else { "" };
    let end = if is_directory && !segments.is_empty() { "/" } else { "" };
    Ok([start, &segments.join("/"), end].concat())
}
