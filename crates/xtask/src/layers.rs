//! `cargo xtask layers`: checks that the code keeps the layers of `ARCHITECTURE.md`.
//!
//! It reads tokens, not text, so it sees inside macros and skips comments and strings.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use proc_macro2::{TokenStream, TokenTree};

use crate::workspace::{cargo, read, source};

/// The gateway's top-level modules. Each may import only from those before it.
const GATEWAY_MODULES: &[&str] = &[
    "config", // the crate `trunkline-config`, re-exported
    "counted",
    "store",
    "state",
    "audit",
    "identity",
    "trust",
    "upstream",
    "catalog",
    "telemetry",
    "guard",
    "gateway",
    "fleet",
    "http",
    "admin",
];
const GATEWAY_SOURCE: &str = "crates/trunkline-gateway/src";
const MAX_HIDDEN_ITEMS: usize = 10;

/// Each crate, and the prefixes of the packages that neither it nor its tests may build.
const FORBIDDEN_DEPENDENCIES: [(&str, &[&str]); 5] = [
    ("trunkline-config", &["trunkline-gateway"]),
    ("trunkline-inspect", &["cedar-policy", "sqlx"]),
    ("trunkline-policy", &["trunkline-gateway"]),
    ("trunkline-redact", &["trunkline-gateway"]),
    ("trunkline-scan", &["trunkline-gateway"]),
];

pub(crate) fn run() -> Result<()> {
    let (mut errors, mut hidden) = (Vec::new(), Vec::new());
    for file in rust_files(Path::new("crates"))? {
        let name = file.display();
        let code: TokenStream =
            read(source("").join(&file))?.parse().map_err(|error| anyhow!("{name}: {error}"))?;
        hidden.extend(hidden_lines(code.clone()).iter().map(|line| format!("{name}:{line}")));
        if let Ok(file) = file.strip_prefix(GATEWAY_SOURCE) {
            errors.extend(import_errors(file, code));
        }
    }
    errors.extend(hidden_error(&hidden));
    for (name, forbidden) in FORBIDDEN_DEPENDENCIES {
        let mut tree = cargo();
        // If features are unified across the workspace, `cargo tree` prints every member.
        tree.env("CARGO_RESOLVER_FEATURE_UNIFICATION", "selected");
        let tree = tree.args(["tree", "--prefix=depth", "--package", name]).output()?;
        if tree.status.success() {
            let manifest = read(source(&format!("crates/{name}/Cargo.toml")))?;
            let tree = str::from_utf8(&tree.stdout)?;
            errors.extend(dependency_error(name, forbidden, tree, &manifest));
        } else {
            errors.push(format!("cargo tree: {}", String::from_utf8_lossy(&tree.stderr)));
        }
    }
    ensure!(errors.is_empty(), "the layers are broken\n{}", errors.join("\n"));
    Ok(())
}

/// The Rust files under `dir`. Both are relative to the checkout.
fn rust_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(source("").join(dir)).with_context(|| dir.display().to_string())? {
        let entry = entry?;
        let path = dir.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            files.extend(rust_files(&path)?);
        } else if path.extension().is_some_and(|it| it == "rs") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// `file` is relative to [`GATEWAY_SOURCE`].
fn import_errors(file: &Path, code: TokenStream) -> Vec<String> {
    let path = file.with_extension("").display().to_string();
    let modules: Vec<_> = path.trim_end_matches("/mod").split('/').collect();
    let (own, file) = (modules[0], format!("{GATEWAY_SOURCE}/{}", file.display()));
    let rank = |module: &str| GATEWAY_MODULES.iter().position(|it| *it == module);
    if own == "lib" {
        return Vec::new();
    } else if rank(own).is_none() {
        return vec![format!(
            "{file}:1: `{own}` has no layer; add it to GATEWAY_MODULES in {}",
            file!()
        )];
    }
    let mut names = Vec::new();
    find_root_names(code, modules.len(), &mut names);
    let error = |token: &TokenTree| {
        let (name, line) = (token.to_string(), token.span().start().line);
        let problem = match rank(&name) {
            None => "which is not a layer; import from the module or crate that defines it",
            other if other > rank(own) => "a higher layer; move what it needs down, or pass it in",
            Some(_) => return None,
        };
        Some(format!("{file}:{line}: `{own}` uses `crate::{name}`, {problem}"))
    };
    names.iter().filter_map(error).collect()
}

/// Collects what `code` names at the crate's root. Its module is `depth` levels below the root.
fn find_root_names(code: TokenStream, depth: usize, names: &mut Vec<TokenTree>) {
    let tokens = Vec::from_iter(code);
    for (at, token) in tokens.iter().enumerate() {
        match (token, &tokens[..at]) {
            (TokenTree::Group(body), [.., keyword, _]) if is(keyword, "mod") => {
                find_root_names(body.stream(), depth + 1, names);
            }
            (TokenTree::Group(group), _) => find_root_names(group.stream(), depth, names),
            _ if is(token, "crate") => follow_path(&tokens[at + 1..], 0, names),
            _ if is(token, "super") => {
                follow_path(&tokens[at + 1..], depth.saturating_sub(1), names)
            }
            _ => {}
        }
    }
}

/// Follows the rest of a path that has reached a module `depth` levels below the root.
fn follow_path(tokens: &[TokenTree], depth: usize, names: &mut Vec<TokenTree>) {
    match tokens {
        [first, second, rest @ ..] if is(first, ":") && is(second, ":") => {
            follow_segment(rest, depth, names)
        }
        // An alias of the root would hide every import through it.
        [keyword, alias, ..] if depth == 0 && is(keyword, "as") => names.push(alias.clone()),
        _ => {}
    }
}

fn follow_segment(tokens: &[TokenTree], depth: usize, names: &mut Vec<TokenTree>) {
    match tokens {
        [TokenTree::Group(list), ..] => {
            for item in Vec::from_iter(list.stream()).split(|it| is(it, ",")) {
                follow_segment(item, depth, names);
            }
        }
        [name, rest @ ..] if is(name, "super") => follow_path(rest, depth.saturating_sub(1), names),
        [name, ..] if depth == 0 => names.push(name.clone()),
        _ => {}
    }
}

/// The line of each `doc(hidden)`, also within `cfg_attr`.
fn hidden_lines(code: TokenStream) -> Vec<usize> {
    let (mut lines, mut follows_doc) = (Vec::new(), false);
    for token in code {
        if let TokenTree::Group(group) = &token {
            if follows_doc && group.stream().into_iter().any(|it| is(&it, "hidden")) {
                lines.push(token.span().start().line);
            }
            lines.extend(hidden_lines(group.stream()));
        }
        follows_doc = is(&token, "doc");
    }
    lines
}

fn hidden_error(places: &[String]) -> Option<String> {
    (places.len() > MAX_HIDDEN_ITEMS).then(|| {
        format!(
            "{} items are `#[doc(hidden)]`, and the limit is {MAX_HIDDEN_ITEMS}; document one, make it \
             private, or move it to the crate that uses it:\n  {}",
            places.len(),
            places.join("\n  ")
        )
    })
}

/// `tree` is the output of `cargo tree --prefix=depth`, whose lines are like `1serde v1.0.0`.
fn dependency_error(name: &str, forbidden: &[&str], tree: &str, manifest: &str) -> Option<String> {
    let mut direct = "";
    for entry in tree.lines().filter_map(|line| line.split(' ').next()) {
        let package = entry.trim_start_matches(|it: char| it.is_ascii_digit());
        if entry.strip_prefix('1') == Some(package) {
            direct = package;
        }
        if forbidden.iter().any(|prefix| package.starts_with(prefix)) {
            let line = manifest.lines().position(|it| it.split(['.', ' ']).next() == Some(direct));
            return Some(format!(
                "crates/{name}/Cargo.toml:{}: `{direct}` makes this crate build `{package}`; move what it \
                 needs into a lower crate",
                line.unwrap_or(0) + 1
            ));
        }
    }
    None
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string().as_str() == text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn errors(file: &str, code: &str) -> String {
        import_errors(Path::new(file), code.parse().unwrap()).join("\n")
    }

    #[test]
    fn an_import_from_above_fails_however_it_is_spelt() {
        for (file, code) in [
            ("store/mod.rs", "use crate::guard::Guard;"),
            ("store/mod.rs", "use crate::{counted::{A, B}, guard::Guard};"),
            ("store/mod.rs", "fn f() { log!(\"{}\", crate::guard::NAME); }"),
            ("store/mod.rs", "use super::guard;"),
            ("store/mod.rs", "mod tests { use super::super::guard; }"),
            ("store/sql.rs", "use super::{Store, super::guard::Guard};"),
        ] {
            let expected = format!("src/{file}:2: `store` uses `crate::guard`, a higher layer");
            assert!(errors(file, &format!("\n{code}")).contains(&expected), "{code}");
        }
        for code in ["use crate::Gateway;", "use super::*;", "use crate as root;"] {
            assert!(errors("state.rs", code).contains("is not a layer"), "{code}");
        }
        assert!(errors("novel/mod.rs", "").contains("`novel` has no layer"));
    }

    #[test]
    fn imports_from_below_and_from_within_pass() {
        let code = "/// [`crate::Gateway`]\npub(crate) use crate::{store::Store, guard::http};
            mod tests { use super::*; pub(super) const A: &str = \"crate::admin\"; }";
        assert_eq!(errors("guard/mod.rs", code), "");
        assert_eq!(errors("guard/call.rs", "use super::http;"), "");
    }

    #[test]
    fn an_eleventh_hidden_item_fails() {
        let code = "// #[doc(hidden)]\n#[doc(hidden)] mod a {\n#![cfg_attr(test, doc(hidden))] }";
        assert_eq!(hidden_lines(code.parse().unwrap()), [2, 3]);
        assert!(hidden_error(&vec![String::new(); 10]).is_none());
        assert!(hidden_error(&vec![String::new(); 11]).is_some());
    }

    #[test]
    fn an_indirect_dependency_is_traced_to_its_line() {
        let tree = "0app v1\n1serde v1\n1rules v1\n10cedar-policy-core v4\n";
        let error = |it| dependency_error("app", it, tree, "serde = \"1\"\nrules.workspace = true");
        assert!(error(&["cedar-policy"]).unwrap().starts_with("crates/app/Cargo.toml:2: `rules`"));
        assert_eq!(error(&["sqlx"]), None);
    }
}
