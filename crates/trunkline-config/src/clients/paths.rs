//! The paths of each client's user-level files, on each platform.

use std::path::{Path, PathBuf};

use super::{Client, claude_code};
use crate::Environment;

/// The folders of extensions in an editor's `globalStorage`.
const CLINE: &str = "saoudrizwan.claude-dev";
pub(super) const ROO: &str = "rooveterinaryinc.roo-cline";
pub(super) const KILO_CODE: &str = "kilocode.kilo-code";

/// The editors that run VS Code's extensions.
const EDITORS: [&str; 5] = ["Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf"];

/// The files that exist and are in use.
pub(crate) fn present(environment: &Environment) -> Vec<(Client, PathBuf)> {
    let mut paths = candidates(environment, std::env::consts::OS);
    paths.retain(|(_, path)| path.symlink_metadata().is_ok());
    // These copy their extension's file to a new place once, and never read the old one again.
    let has = |client| paths.iter().any(|(it, path)| *it == client && !is_extension_file(path));
    let superseded = [(Client::Cline, has(Client::Cline)), (Client::KiloCode, has(Client::Kilo))];
    paths.retain(|(client, path)| {
        !(is_extension_file(path) && superseded.contains(&(*client, true)))
    });
    paths
}

pub(super) fn is_extension_file(path: &Path) -> bool {
    path.iter().any(|part| part == "globalStorage")
}

/// The client that keeps its user's servers at exactly this path.
pub(super) fn owner(path: &Path, environment: &Environment) -> Option<Client> {
    let mut paths = candidates(environment, std::env::consts::OS).into_iter();
    paths.find_map(|(client, own)| (own == path).then_some(client))
}

/// Every file that a client may have on `os`, which is spelt as in [`std::env::consts::OS`].
fn candidates(environment: &Environment, os: &str) -> Vec<(Client, PathBuf)> {
    let named = |variable| environment.directory(variable);
    let at_home = |path: &str| environment.at_home(path);

    const DESKTOP: &str = "Claude/claude_desktop_config.json";
    let mut paths = vec![(Client::ClaudeDesktop, under(environment.config_dir(os), DESKTOP))];
    if os == "windows" {
        // Installed as a package, it has an AppData of its own.
        let local = named("LOCALAPPDATA").or_else(|| at_home("AppData/Local"));
        let package = under(local, "Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming");
        paths.push((Client::ClaudeDesktop, under(package, DESKTOP)));
    }
    paths.push((Client::ClaudeCode, claude_code::user_file(environment)));
    paths.push((Client::Cursor, at_home(".cursor/mcp.json")));
    for product in ["Code", "Code - Insiders"] {
        let data = vs_code_data(environment, os, product);
        paths.push((Client::VsCode, under(data, "User/mcp.json")));
    }
    paths.push((Client::Gemini, under(gemini_home(environment), "settings.json")));
    paths.push((Client::Codex, under(codex_home(environment), "config.toml")));

    const CLINE_FILE: &str = "settings/cline_mcp_settings.json";
    const ROO_FILE: &str = "settings/mcp_settings.json";
    let cline = named("CLINE_DIR").or_else(|| at_home(".cline"));
    let cline = under(named("CLINE_DATA_DIR").or_else(|| under(cline, "data")), CLINE_FILE);
    paths.push((Client::Cline, named("CLINE_MCP_SETTINGS_PATH").or(cline)));
    for (client, extension, file) in [
        (Client::Cline, CLINE, CLINE_FILE),
        (Client::Roo, ROO, ROO_FILE),
        (Client::KiloCode, KILO_CODE, ROO_FILE),
    ] {
        let file = format!("User/globalStorage/{extension}/{file}");
        paths.extend(EDITORS.map(|it| (client, under(vs_code_data(environment, os, it), &file))));
    }
    paths.push((Client::KiloCode, under(at_home(".kilocode/cli/global"), ROO_FILE)));
    for (client, name) in [(Client::Opencode, "opencode"), (Client::Kilo, "kilo")] {
        let file =
            |extension| under(xdg_config(environment), &format!("{name}/{name}.{extension}"));
        paths.extend(["json", "jsonc"].map(|extension| (client, file(extension))));
    }

    let goose = under(named("GOOSE_PATH_ROOT"), "config").or_else(|| match os {
        "windows" => under(environment.config_dir(os), "Block/goose/config"),
        _ => under(xdg_config(environment), "goose"),
    });
    paths.extend([
        (Client::Zed, zed_settings(environment, os)),
        (Client::Goose, under(goose, "config.yaml")),
        (Client::Continue, under(continue_home(environment), "config.yaml")),
        (Client::Windsurf, at_home(".codeium/windsurf/mcp_config.json")),
        // The file of Windsurf's plugins for other editors.
        (Client::Windsurf, at_home(".codeium/mcp_config.json")),
        (Client::Copilot, under(copilot_home(environment), "mcp-config.json")),
    ]);
    paths.into_iter().filter_map(|(client, path)| Some((client, path?))).collect()
}

pub(super) fn under(folder: Option<PathBuf>, path: &str) -> Option<PathBuf> {
    Some(folder?.join(path).components().collect())
}

/// Where one edition of VS Code keeps its data on `os`.
pub(super) fn vs_code_data(environment: &Environment, os: &str, product: &str) -> Option<PathBuf> {
    let portable = environment.directory("VSCODE_PORTABLE").map(|it| it.join("user-data"));
    let applications = environment.directory("VSCODE_APPDATA").or(environment.config_dir(os));
    portable.or(applications.map(|folder| folder.join(product)))
}

/// Some clients use Linux's folder on other platforms too.
pub(super) fn xdg_config(environment: &Environment) -> Option<PathBuf> {
    environment.config_dir("linux")
}

pub(super) fn zed_settings(environment: &Environment, os: &str) -> Option<PathBuf> {
    match os {
        "windows" => under(environment.config_dir(os), "Zed/settings.json"),
        "macos" => environment.at_home(".config/zed/settings.json"),
        _ => under(xdg_config(environment), "zed/settings.json"),
    }
}

pub(super) fn claude_code_home(environment: &Environment) -> Option<PathBuf> {
    environment.directory("CLAUDE_CONFIG_DIR").or_else(|| environment.at_home(".claude"))
}

pub(super) fn gemini_home(environment: &Environment) -> Option<PathBuf> {
    under(environment.directory("GEMINI_CLI_HOME").or_else(|| environment.home.clone()), ".gemini")
}

pub(super) fn codex_home(environment: &Environment) -> Option<PathBuf> {
    environment.directory("CODEX_HOME").or_else(|| environment.at_home(".codex"))
}

pub(super) fn continue_home(environment: &Environment) -> Option<PathBuf> {
    environment.directory("CONTINUE_GLOBAL_DIR").or_else(|| environment.at_home(".continue"))
}

pub(super) fn copilot_home(environment: &Environment) -> Option<PathBuf> {
    environment.directory("COPILOT_HOME").or_else(|| environment.at_home(".copilot"))
}

// The binary's tests see only the platform that they run on.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_platform_has_its_own_folder_for_applications() {
        let environment = Environment::new("/ada", "/")
            .with_var("XDG_CONFIG_HOME", "/xdg")
            .with_var("APPDATA", "/roaming");
        let package = "/ada/AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming";
        let folders = [
            ("linux", "/xdg"),
            ("macos", "/ada/Library/Application Support"),
            ("windows", "/roaming"),
        ];
        for (os, folder) in folders {
            let paths = candidates(&environment, os);
            let has =
                |client, folder, file| paths.contains(&(client, Path::new(folder).join(file)));
            let desktop = "Claude/claude_desktop_config.json";
            assert!(has(Client::ClaudeDesktop, folder, desktop), "{paths:?}");
            assert!(has(Client::VsCode, folder, "Code/User/mcp.json"), "{paths:?}");
            let roo =
                "Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json";
            assert!(has(Client::Roo, folder, roo), "{paths:?}");
            assert!(has(Client::Opencode, "/xdg", "opencode/opencode.json"), "{paths:?}");
            let (zed, goose) = match os {
                "linux" => ("/xdg/zed", "/xdg/goose"),
                "macos" => ("/ada/.config/zed", "/xdg/goose"),
                _ => ("/roaming/Zed", "/roaming/Block/goose/config"),
            };
            assert!(has(Client::Zed, zed, "settings.json"), "{paths:?}");
            assert!(has(Client::Goose, goose, "config.yaml"), "{paths:?}");
            assert_eq!(has(Client::ClaudeDesktop, package, desktop), os == "windows");
        }
    }
}
