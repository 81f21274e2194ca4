//! Cookie jars. A load balancer may use a cookie to route a session to the node that holds it.
//!
//! A cookie may also stand for a user, so each legacy session has a jar of its own, and so has each
//! principal who calls a server without sessions.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use antidote::Mutex;
use cookie_store::{Cookie, CookieStore};
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use tokio::time::Instant;
use url::Url;

use crate::endpoint::Principal;

const MAX_COOKIES: usize = 50;
/// Of all the cookies in a jar, with their attributes.
const MAX_JAR_SIZE: usize = 16 << 10;
const MAX_JARS: usize = 4096;

/// The cookies of one session, or of one principal.
#[derive(Default)]
pub(super) struct Jar(Mutex<CookieStore>);

/// The jars of the callers of a server without sessions, by name.
#[derive(Default)]
pub(super) struct Jars(Mutex<HashMap<Option<String>, JarAndLastUse>>);

type JarAndLastUse = (Arc<Jar>, Instant);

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
            Self::OfSession(jar) => jar.store(headers, url),
            Self::OfPrincipal(jars, principal) => jars.find_or_add(principal).store(headers, url),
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
    fn store(&self, headers: &HeaderMap, url: &Url) {
        let mut store = self.0.lock();
        for header in headers.get_all(SET_COOKIE) {
            let Ok(text) = str::from_utf8(header.as_bytes()) else { continue };
            let kept = store.iter_unexpired().cloned().map(Ok::<_, std::convert::Infallible>);
            let Ok(mut changed) = CookieStore::from_cookies(kept, false);
            let size = |cookie: &Cookie<'_>| cookie.to_string().len();
            if text.len() <= MAX_JAR_SIZE
                && changed.parse(text, url).is_ok()
                && changed.iter_any().count() <= MAX_COOKIES
                && changed.iter_any().map(size).sum::<usize>() <= MAX_JAR_SIZE
            {
                *store = changed;
            }
        }
    }
}

impl Jars {
    fn find(&self, principal: &Principal) -> Option<Arc<Jar>> {
        let mut jars = self.0.lock();
        if jars.is_empty() {
            return None;
        }
        let (jar, last_used) = jars.get_mut(&key(principal))?;
        *last_used = Instant::now();
        Some(jar.clone())
    }

    fn find_or_add(&self, principal: &Principal) -> Arc<Jar> {
        let (mut jars, key) = (self.0.lock(), key(principal));
        if jars.len() >= MAX_JARS && !jars.contains_key(&key) {
            let oldest = jars.iter().min_by_key(|(_, (_, last_used))| *last_used);
            oldest.map(|(key, _)| key.clone()).and_then(|key| jars.remove(&key));
        }
        jars.entry(key).or_insert_with(|| (Arc::default(), Instant::now())).0.clone()
    }
}

/// A user who is named `local` isn't the local principal.
fn key(principal: &Principal) -> Option<String> {
    (!principal.is_local()).then(|| principal.name().to_owned())
}
