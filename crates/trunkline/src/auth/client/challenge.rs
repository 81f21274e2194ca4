//! Parses the `WWW-Authenticate` challenge, in which a server says what token it wants.

use http::header::WWW_AUTHENTICATE;
use http::{Response, StatusCode};

use super::split_scopes;
use crate::http::client::AddressSpace;

/// The `Bearer` challenge of a response. A response without one gives an empty challenge.
pub(crate) struct Challenge {
    /// Whether the response wants another token at all.
    pub(crate) is_refusal: bool,
    pub(super) lacks_scope: bool,
    pub(super) scopes: Vec<String>,
    pub(super) metadata: Option<String>,
    /// That of the server that sent it.
    pub(super) address_space: AddressSpace,
}

impl Challenge {
    pub(crate) fn new<B>(response: &Response<B>, address_space: AddressSpace) -> Self {
        let (status, values) =
            (response.status(), response.headers().get_all(WWW_AUTHENTICATE).iter());
        let parameters: Vec<_> =
            values.flat_map(|it| bearer(&String::from_utf8_lossy(it.as_bytes()))).collect();
        let get = |name| parameters.iter().find(|(it, _)| it == name).map(|(_, value)| &**value);
        let lacks_scope = get("error") == Some("insufficient_scope");
        Self {
            is_refusal: status == StatusCode::UNAUTHORIZED
                || (status == StatusCode::FORBIDDEN && lacks_scope),
            lacks_scope,
            scopes: split_scopes(get("scope").unwrap_or_default()),
            metadata: get("resource_metadata").map(str::to_owned),
            address_space,
        }
    }
}

/// The parameters of the `Bearer` scheme in a header that may hold other schemes too.
fn bearer(header: &str) -> Vec<(String, String)> {
    let (mut parameters, mut is_bearer, mut rest) = (Vec::new(), false, header);
    loop {
        rest = rest.trim_start_matches([' ', '\t', ',', '=']);
        let (word, after) = rest.split_at(rest.find([' ', '\t', ',', '=']).unwrap_or(rest.len()));
        if word.is_empty() {
            return parameters;
        }
        let Some(after) = after.trim_start().strip_prefix('=') else {
            (is_bearer, rest) = (word.eq_ignore_ascii_case("bearer"), after);
            continue;
        };
        let (value, after) = value(after.trim_start());
        if is_bearer {
            parameters.push((word.to_ascii_lowercase(), value));
        }
        rest = after;
    }
}

/// A quoted or bare value, and what follows it.
fn value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (bare, rest) = text.split_at(text.find([' ', '\t', ',']).unwrap_or(text.len()));
        return (bare.to_owned(), rest);
    };
    let (mut value, mut characters) = (String::new(), quoted.chars());
    while let Some(character) = characters.next().filter(|it| *it != '"') {
        value.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    (value, characters.as_str())
}

#[cfg(test)]
mod tests {
    use super::bearer;

    #[test]
    fn only_the_bearer_scheme_s_own_parameters_are_read() {
        for header in [
            r#"Bearer scope="a,b""#,
            r#"bearer  Scope = "a\,b"#,
            r#"Basic realm="x, Bearer scope=\"no\"", Bearer scope="a,b", DPoP scope="no""#,
            r#"Negotiate YWJj==, Bearer scope="a,b""#,
        ] {
            assert_eq!(bearer(header), [("scope".to_owned(), "a,b".to_owned())], "{header}");
        }
    }
}
