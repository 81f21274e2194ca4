//! Sending one HTTP request to a server: its credentials, its redirects, and why it failed.

use std::sync::Arc;

use http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, HOST, LOCATION,
    PROXY_AUTHORIZATION, USER_AGENT,
};
use http::{HeaderMap, HeaderValue, Response, StatusCode, Uri};
use http_body_util::Full;
use url::{Position, Url};

use super::Address;
use super::body::Body;
use super::coding::{Coding, Undecodable};
use super::outgoing::Outgoing;
use super::pool::{Failure, Pool, drain};
use super::route::{Cause, Route};
use crate::trace::{Event, Passage, Recorder, Side};
use crate::transport::link::Label;
use crate::{Error, Limits, Outcome, Result};

const MOST_REDIRECTS: usize = 5;

/// Everything that the links to one server share.
pub(super) struct Agent {
    pub(super) address: Address,
    pub(super) label: Label,
    pub(super) limits: Limits,
    pub(super) pool: Arc<Pool>,
    /// The address's URL as a request names it.
    target: Uri,
    /// Those that every request has.
    headers: HeaderMap,
    link: Option<Recorder>,
}

/// The values of the cookies that a request carried, beside a response that may quote them.
#[derive(Clone)]
pub(super) struct SentCookies(pub(super) Vec<String>);

impl Agent {
    pub(super) fn new(address: Address, label: Label, limits: Limits) -> Result<Self> {
        let unusable = |cause: Cause| {
            Error::transport(format!("{label} can't be reached: {cause}"))
                .with_detail("url", address.to_string())
        };
        let route = Route::new(&address).map_err(unusable)?;
        let target = target(&route, &address.url).map_err(unusable)?;
        let host = HeaderValue::try_from(&address.url[Position::BeforeHost..Position::AfterPort]);
        let mut headers = HeaderMap::new();
        headers.insert(HOST, host.map_err(|error| unusable(error.into()))?);
        headers.insert(
            USER_AGENT,
            HeaderValue::from_static(concat!("trunkline/", env!("CARGO_PKG_VERSION"))),
        );
        // Without it any coding is allowed, and one that compresses may hold events back.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.extend(route.forwarding_credential().map(|it| (PROXY_AUTHORIZATION, it.clone())));
        headers.extend(address.headers.clone());
        let link = label.trace.as_ref().map(|parties| {
            address.secrets().for_each(|secret| parties.tracer.conceal(secret));
            let url = &address.url[..Position::AfterQuery];
            parties.open("http", url)
        });
        Ok(Self { address, label, limits, pool: Pool::new(route), target, headers, link })
    }

    /// The response, whatever its status. Every request to the server passes here.
    pub(super) async fn send(&self, outgoing: &Outgoing<'_>) -> Result<Response<Body>> {
        #[cfg(feature = "auth")]
        if let Some(session) = &self.address.oauth
            && !self.address.headers.contains_key(AUTHORIZATION)
        {
            return self.send_authorized(session, outgoing).await;
        }
        self.follow(outgoing, None).await
    }

    /// Sends a request as it is, to wherever in the origin it is redirected.
    pub(super) async fn follow(
        &self,
        outgoing: &Outgoing<'_>,
        token: Option<&HeaderValue>,
    ) -> Result<Response<Body>> {
        let mut moved = None;
        for _ in 0..=MOST_REDIRECTS {
            let url = moved.as_ref().or(outgoing.url);
            let response = self.send_to(url, outgoing, token).await?;
            // The other redirects turn a POST into a GET.
            let repeats = matches!(
                response.status(),
                StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
            );
            let next =
                repeats.then(|| location(url.unwrap_or(&self.address.url), response.headers()));
            match next.flatten().filter(|next| next.origin() == self.address.url.origin()) {
                Some(next) => moved = Some(next),
                None => return Ok(response),
            }
            drain(response.into_body());
        }
        let message =
            format!("{} redirects more than the limit of {MOST_REDIRECTS} times", self.label);
        Err(self
            .located(Error::new(Outcome::Http, message))
            .with_http_status(StatusCode::TEMPORARY_REDIRECT))
    }

    /// Posts a message whose answer, if it has one, comes another way.
    pub(super) async fn deliver(&self, post: &Outgoing<'_>) -> Result<()> {
        let response = self.send(post).await?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        drain(response.into_body());
        Ok(())
    }

    /// The request went out, and its answer couldn't be read to the end.
    pub(super) fn unanswered(&self, cause: &Cause) -> Error {
        if cause.is::<Undecodable>() {
            let help = "have the server or its proxy honour Accept-Encoding: identity";
            let error = Error::protocol(format!("{} {cause}", self.label));
            return self.located(error).with_detail("help", help);
        }
        let message =
            format!("the connection to {} broke before it answered: {}", self.label, root(cause));
        self.located(Error::new(Outcome::OutcomeUnknown, message))
    }

    pub(super) fn located(&self, error: Error) -> Error {
        let error = error.with_detail("url", self.address.to_string());
        match self.pool.route.proxy() {
            Some(proxy) => error.with_detail("proxy", proxy.to_string()),
            None => error,
        }
    }

    pub(super) async fn send_to(
        &self,
        url: Option<&Url>,
        outgoing: &Outgoing<'_>,
        token: Option<&HeaderValue>,
    ) -> Result<Response<Body>> {
        let mut request = http::Request::new(Full::new(outgoing.body.clone()));
        *request.method_mut() = outgoing.method.clone();
        *request.uri_mut() = match url {
            Some(url) => target(&self.pool.route, url).map_err(|cause| self.not_sent(&cause))?,
            None => self.target.clone(),
        };
        *request.headers_mut() = outgoing.headers.clone();
        let ours =
            self.headers.iter().filter(|(name, _)| !outgoing.is_relayed || *name != USER_AGENT);
        request.headers_mut().extend(ours.map(|(name, value)| (name.clone(), value.clone())));
        request.headers_mut().extend(token.map(|token| (AUTHORIZATION, token.clone())));
        let url = url.unwrap_or(&self.address.url);
        let cookies = outgoing.cookies.map(|it| it.add_to(request.headers_mut(), url));
        let passage = self.link.as_ref().map(|link| {
            let mut passage =
                Passage::begin(link, request.method(), request.uri(), request.headers());
            passage.feed(&outgoing.body);
            passage.end_body();
            Box::new(passage)
        });
        let mut response = match self.pool.send(request).await {
            Ok(response) => response,
            Err(failure) => return Err(self.failed(&failure, passage)),
        };
        outgoing.cookies.inspect(|it| it.store(response.headers(), url));
        if let Some(values) = cookies.filter(|_| !response.status().is_success()) {
            response.extensions_mut().insert(SentCookies(values));
        }
        // Whoever wrote a relayed request may know a coding that isn't known here.
        let coding =
            Coding::of(response.headers()).filter(|it| it.is_supported() || !outgoing.is_relayed);
        let is_passed_on_decoded = coding.is_some() && outgoing.is_relayed;
        let mut response = response.map(|raw| Body::new(raw, coding));
        if let Some(mut passage) = passage {
            passage.respond(response.status(), response.headers());
            response.body_mut().record(passage);
        }
        if is_passed_on_decoded {
            response.headers_mut().remove(CONTENT_ENCODING);
            response.headers_mut().remove(CONTENT_LENGTH);
        }
        Ok(response)
    }

    fn failed(&self, failure: &Failure, passage: Option<Box<Passage>>) -> Error {
        let (error, side, event): (_, _, fn(String) -> Event) = match failure {
            Failure::NotSent(cause) => (self.not_sent(cause), Side::Client, Event::Unsent),
            Failure::Unanswered(cause) => (self.unanswered(cause), Side::Server, Event::End),
        };
        if let Some(mut passage) = passage {
            passage.fail(side, event(error.message().into()));
        }
        error
    }

    fn not_sent(&self, cause: &Cause) -> Error {
        let tls =
            cause.downcast_ref::<std::io::Error>().and_then(|it| it.get_ref()?.downcast_ref());
        let help = match tls {
            Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => {
                "if you trust the certificate's issuer, set SSL_CERT_FILE to a PEM file that holds it"
            }
            Some(rustls::Error::InvalidCertificate(_)) => {
                "check the host's name, this machine's clock, and the certificate"
            }
            Some(_) => "check that the server speaks TLS on this port; if it doesn't, use http://",
            None if self.pool.route.proxy().is_some() => {
                "check the proxy, or name the host in NO_PROXY"
            }
            None => "check the URL, and that the server is running",
        };
        let error = Error::transport(format!("{} can't be reached: {}", self.label, root(cause)));
        self.located(error).with_detail("help", help)
    }
}

/// Where a redirect from `url` points.
pub(super) fn location(url: &Url, headers: &HeaderMap) -> Option<Url> {
    url.join(headers.get(LOCATION)?.to_str().ok()?).ok()
}

fn target(route: &Route, url: &Url) -> Result<Uri, Cause> {
    let path = &url[Position::BeforePath..Position::AfterQuery];
    let origin =
        if route.is_forwarded() { url.origin().ascii_serialization() } else { String::new() };
    Ok((origin + path).parse()?)
}

/// The outer layers say only "connect error" and the like.
fn root(cause: &Cause) -> String {
    let outermost: &dyn std::error::Error = &**cause;
    std::iter::successors(Some(outermost), |it| it.source()).last().unwrap_or(outermost).to_string()
}
