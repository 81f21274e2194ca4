//! Turns a token, issued by the gateway or by an OpenID Connect provider, into a principal.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use http::Uri;
use trunkline::auth::{ProtectedResource, SignIn, Verifier};
use trunkline::endpoint::Principal;
use trunkline::{Error, Outcome, Result};

use crate::config::{Config, ConsoleConfig, OidcConfig};
use crate::state::State;
use crate::store::{Store, TOKEN_PREFIX};

/// The path of the merged catalog. A token for it is good for each server too.
const CATALOG_PATH: &str = "/mcp";

/// Checks tokens as a configuration's `[auth]` says.
#[derive(Debug)]
pub struct Identity {
    /// Absent if issued tokens aren't accepted.
    store: Option<Store>,
    provider: Option<(Arc<Verifier>, OidcConfig)>,
    /// From the configuration alone: a caller chooses the `Host` header.
    base_url: String,
    pub(crate) is_required: bool,
}

impl Identity {
    /// Where nobody has to sign in, it accepts issued tokens, so that an approver can have a name.
    pub fn new(config: &Config, state: &State) -> Result<Self> {
        Self::for_address(config.listen, config, state)
    }

    pub(crate) fn for_address(address: SocketAddr, config: &Config, state: &State) -> Result<Self> {
        let provider = |oidc: &OidcConfig| {
            let verifier = Verifier::new(&oidc.issuer)?.user_claim(&oidc.user_claim);
            Ok::<_, Error>((Arc::new(verifier.groups_claim(&oidc.groups_claim)), oidc.clone()))
        };
        let provider = config.auth.oidc.as_ref().map(provider).transpose()?;
        let store = (config.auth.tokens || provider.is_none()).then(|| state.store().clone());
        let (base_url, is_required) = (base_url(config, address), config.auth.is_required());
        Ok(Self { store, provider, base_url, is_required })
    }

    /// Whose token this is, if it would be accepted at `/mcp`. It is never `local`.
    ///
    /// The outcome is `auth` for a bad token. With any other, the token couldn't be checked.
    pub async fn principal_of(&self, token: &str) -> Result<Principal> {
        self.principal_at(CATALOG_PATH, token).await.map_err(|error| match &self.provider {
            Some((_, oidc)) if !token.starts_with(TOKEN_PREFIX) => {
                let audience = oidc.audience.clone().unwrap_or_else(|| self.url(CATALOG_PATH));
                error.with_detail("wanted", format!("a token from {} for {audience}", oidc.issuer))
            }
            _ => error,
        })
    }

    /// Whether the tokens of `trunkline token create` are accepted.
    pub fn takes_issued_tokens(&self) -> bool {
        self.store.is_some()
    }

    /// How clients reach the gateway: `public_url`, or else its address.
    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    /// The console's sign-in through the provider, which redirects to `path` afterwards. `None`
    /// unless the configuration has a provider and the console's `client_id`.
    pub fn sign_in(&self, console: &ConsoleConfig, path: &str) -> Option<SignIn> {
        let ((verifier, oidc), client_id) =
            self.provider.as_ref().zip(console.client_id.as_ref())?;
        let sign_in =
            SignIn::new(verifier.clone(), &self.url(CATALOG_PATH), client_id, &self.url(path));
        let sign_in = console.client_secret.iter().fold(sign_in, |it, secret| it.secret(secret));
        let sign_in = oidc.audience.iter().fold(sign_in, |it, audience| it.audience(audience));
        Some(sign_in.scopes(&oidc.scopes))
    }

    /// Whose token this is, if it is valid for the endpoint at `path`.
    pub(crate) async fn principal_at(&self, path: &str, token: &str) -> Result<Principal> {
        let refused = |reason: &str| Error::new(Outcome::Auth, reason);
        match (&self.provider, &self.store) {
            (Some((verifier, oidc)), _) if !token.starts_with(TOKEN_PREFIX) => match &oidc.audience
            {
                Some(audience) => verifier.verify(token, &[audience]).await,
                None => verifier.verify(token, &[&self.url(CATALOG_PATH), &self.url(path)]).await,
            },
            (_, Some(store)) => (store.principal_of(token).await?)
                .filter(|principal| principal.name() != Principal::local().name())
                .ok_or_else(|| refused("the token is unknown, expired or revoked")),
            (_, None) => Err(refused("issued tokens aren't accepted here; sign in instead")),
        }
    }

    /// Fetches the provider's keys, so that a wrong issuer is in the log before anyone signs in.
    pub(crate) async fn prepare(&self) {
        if let Some((verifier, _)) = &self.provider {
            let _already_logged = verifier.prepare().await;
        }
    }

    /// Why no caller could be authenticated now, if that is so. It names no address or path.
    pub(crate) async fn obstacle(&self) -> Option<String> {
        self.is_required.then_some(())?;
        let mut causes = Vec::new();
        if let Some(store) = &self.store {
            store.check_tokens_readable().await.err()?;
            causes.push("the store can't be read");
        }
        if let Some((verifier, _)) = &self.provider {
            verifier.prepare().await.err()?;
            causes.push("the provider's keys can't be fetched");
        }
        Some(format!("no token can be checked: {}", causes.join(", and ")))
    }

    /// The resource whose OAuth metadata is served at `path`, if any. The answer is the same
    /// whether or not a server has that name.
    pub(crate) fn metadata_at(&self, path: &str) -> Option<ProtectedResource> {
        let rest = path.strip_prefix(ProtectedResource::WELL_KNOWN)?;
        let is_mcp = |path: &&str| *path == CATALOG_PATH || path.starts_with("/mcp/");
        let base: Uri = self.base_url.parse().ok()?;
        let unprefixed = rest.strip_prefix(base.path().trim_end_matches('/')).filter(is_mcp);
        self.resource(
            unprefixed.or(Some(rest).filter(is_mcp)).or(rest.is_empty().then_some(CATALOG_PATH))?,
        )
    }

    /// The OAuth metadata of the endpoint at `path`, if there is a provider.
    pub(crate) fn resource(&self, path: &str) -> Option<ProtectedResource> {
        let (_, oidc) = self.provider.as_ref()?;
        let resource = ProtectedResource::new(&self.url(path), &oidc.issuer).ok()?;
        // Under `public_url`, since a proxy may pass on nothing else.
        let metadata = self.url(ProtectedResource::WELL_KNOWN) + path;
        Some(resource.scopes(&oidc.scopes).metadata_url(metadata))
    }

    fn url(&self, path: &str) -> String {
        [&self.base_url, path].concat()
    }
}

/// How clients reach a gateway that listens on `address`.
fn base_url(config: &Config, mut address: SocketAddr) -> String {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    let scheme = if config.tls.is_some() { "https" } else { "http" };
    config.public_url.clone().unwrap_or_else(|| format!("{scheme}://{address}"))
}
