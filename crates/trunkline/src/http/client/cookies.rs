//! Cookie jars. A load balancer may use a cookie to route a session to the node that holds it.
//!
//! A cookie may also stand for a user, so each legacy session has a jar of its own, and so has each
//! principal who calls a server without sessions.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use antidote::Mutex;
use cookie_store::{Cookie, CookieStore, RawCookie};
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use tokio::time::Instant;
use url::Url;

use crate::endpoint::Principal;

const MAX_COOKIES: usize = 50;
/// Of all the cookies in a jar, with their attributes.
const MAX_JAR_SIZE: usize = 16 << 10;
/// Of all the jars for one server, each counted with [`COOKIE_OVERHEAD`] for each cookie.
const MAX_TOTAL_SIZE: usize = 8 << 20;
const COOKIE_OVERHEAD: usize = 1 << 10;

/// The cookies of one session, or of one principal.
#[derive(Default)]
pub(super) struct Jar(Mutex<CookieStore>);

/// The jars of the callers of a server without sessions, by name.
#[derive(Default)]
pub(super) struct Jars(Mutex<JarTable>);

#[derive(Default)]
struct JarTable {
    jars: HashMap<Option<String>, StoredJar>,
    size: usize,
}

struct StoredJar {
    jar: Arc<Jar>,
    size: usize,
    last_used: Instant,
}

/// Whose cookies a request carries.
#[derive(Clone, Copy)]
pub(super) enum Cookies<'a> {
    OfSession(&'a Jar),
    OfPrincipal(&'a Jars, &'a Principal),
}

impl Cookies<'_> {
    /// Adds them to a request for `url`, and returns their values.
    pub(super) fn add_to(self, headers: &mut HeaderMap, url: &Url) -> Vec<String> {
        match self {
            Self::OfSession(jar) => jar.add_to(headers, url),
            Self::OfPrincipal(jars, principal) => {
                jars.find(principal).map(|jar| jar.add_to(headers, url)).unwrap_or_default()
            }
        }
    }

    /// Stores the cookies that a response from `url` sets.
    pub(super) fn store(self, headers: &HeaderMap, url: &Url) {
        match self {
            _ if !headers.contains_key(SET_COOKIE) => {}
            Self::OfSession(jar) => _ = jar.store(headers, url),
            Self::OfPrincipal(jars, principal) => jars.store(principal, headers, url),
        }
    }
}

impl Jar {
    /// A cookie in the address's own `Cookie` header stays as the operator wrote it.
    fn add_to(&self, headers: &mut HeaderMap, url: &Url) -> Vec<String> {
        let store = self.0.lock();
        let configured = headers.get(COOKIE).map(|it| String::from_utf8_lossy(it.as_bytes()));
        let is_configured = |name: &str| {
            let mut pairs = configured.iter().flat_map(|it| it.split(';'));
            pairs.any(|pair| pair.split('=').next().map(str::trim) == Some(name))
        };
        let mut cookies = store.matches(url);
        cookies.retain(|cookie| !is_configured(cookie.name()));
        if cookies.is_empty() {
            return Vec::new();
        }
        cookies.sort_by_key(|cookie| (Reverse(cookie.path.len()), cookie.name()));
        let pairs = cookies.iter().map(|cookie| format!("{}={}", cookie.name(), cookie.value()));
        let pairs: Vec<_> = configured.map(String::from).into_iter().chain(pairs).collect();
        if let Ok(mut header) = HeaderValue::try_from(pairs.join("; ")) {
            header.set_sensitive(true);
            headers.insert(COOKIE, header);
        }
        cookies.iter().map(|cookie| cookie.value().to_owned()).collect()
    }

    /// A full jar keeps what it has, since the cookie that finds the session is among the first.
    /// Returns the approximate bytes that it holds.
    fn store(&self, headers: &HeaderMap, url: &Url) -> usize {
        let size_of = |cookie: &Cookie<'_>| cookie.to_string().len() + cookie.path.len();
        let mut store = self.0.lock();
        let kept = store.iter_unexpired().cloned().map(Ok::<_, Infallible>);
        let Ok(unexpired) = CookieStore::from_cookies(kept, false);
        *store = unexpired;
        let (mut count, mut size) =
            store.iter_any().fold((0, 0), |(count, size), it| (count + 1, size + size_of(it)));
        for header in headers.get_all(SET_COOKIE) {
            let Some(cookie) = parse(header, url) else { continue };
            let (domain, path) = (String::from(&cookie.domain), String::from(&cookie.path));
            let old = store.get(&domain, &path, cookie.name()).map(size_of);
            let new = (!cookie.is_expired()).then(|| size_of(&cookie));
            let new_count =
                (count + usize::from(new.is_some())).saturating_sub(old.is_some().into());
            let new_size = (size + new.unwrap_or(0)).saturating_sub(old.unwrap_or(0));
            if new_count <= MAX_COOKIES
                && new_size <= MAX_JAR_SIZE
                && store.insert(cookie, url).is_ok()
            {
                (count, size) = (new_count, new_size);
            }
        }
        size + count.max(1) * COOKIE_OVERHEAD
    }
}

/// Parses twice, since a cookie keeps its whole text, with any attributes that it doesn't know.
fn parse(header: &HeaderValue, url: &Url) -> Option<Cookie<'static>> {
    let text = str::from_utf8(header.as_bytes()).ok().filter(|it| it.len() <= MAX_JAR_SIZE)?;
    let mut cookie = RawCookie::parse(text).ok()?;
    // Printing these would add `Secure`, and neither matters outside a browser.
    cookie.set_same_site(None);
    cookie.set_partitioned(None);
    Cookie::parse(cookie.to_string(), url).ok()
}

impl Jars {
    fn find(&self, principal: &Principal) -> Option<Arc<Jar>> {
        let jars = &mut self.0.lock().jars;
        if jars.is_empty() {
            return None;
        }
        let stored = jars.get_mut(&key(principal))?;
        stored.last_used = Instant::now();
        Some(stored.jar.clone())
    }

    /// When they hold too much, forgets the quarter that were used longest ago.
    fn store(&self, principal: &Principal, headers: &HeaderMap, url: &Url) {
        let JarTable { jars, size } = &mut *self.0.lock();
        let empty = || StoredJar { jar: Arc::default(), size: 0, last_used: Instant::now() };
        let stored = jars.entry(key(principal)).or_insert_with(empty);
        *size -= stored.size;
        stored.size = stored.jar.store(headers, url);
        *size += stored.size;
        if *size > MAX_TOTAL_SIZE {
            let mut by_age = Vec::from_iter(jars.drain());
            by_age.sort_unstable_by_key(|(_, it)| it.last_used);
            jars.extend(by_age.drain(by_age.len() / 4..));
            *size = jars.values().map(|it| it.size).sum();
        }
    }
}

/// A user who is named `local` isn't the local principal.
fn key(principal: &Principal) -> Option<String> {
    (!principal.is_local()).then(|| principal.name().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_secure_cookie_is_kept_from_a_host_without_tls() {
        let (jar, url) = (Jar::default(), Url::parse("http://mcp.example/mcp").unwrap());
        let set = ["a=1; SameSite=None", "b=2; Partitioned", "c=3; SameSite=None; Secure"];
        jar.store(
            &set.map(|it| (SET_COOKIE, HeaderValue::from_static(it))).into_iter().collect(),
            &url,
        );
        assert_eq!(jar.add_to(&mut HeaderMap::new(), &url), ["1", "2"]);
    }
}
