//! Where each client keeps the servers that it has in every project.

use std::path::PathBuf;

use crate::config::Environment;
use crate::config::clients::{Client, claude_code, vs_code_data};

/// Every file that a client may have on `os`, which is spelt as in [`std::env::consts::OS`].
pub(super) fn all(environment: &Environment, os: &str) -> Vec<(Client, PathBuf)> {
    let named = |variable| environment.directory(variable);
    let at_home = |path: &str| environment.at_home(path);
    let under =
        |folder: Option<PathBuf>, path: &str| Some(folder?.join(path).components().collect());

    const DESKTOP: &str = "Claude/claude_desktop_config.json";
    let mut places = vec![(Client::ClaudeDesktop, under(environment.config_dir(os), DESKTOP))];
    if os == "windows" {
        // Installed as a package, it has an AppData of its own.
        let local = named("LOCALAPPDATA").or_else(|| at_home("AppData/Local"));
        let package = under(local, "Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming");
        places.push((Client::ClaudeDesktop, under(package, DESKTOP)));
    }
    places.push((Client::ClaudeCode, claude_code::user_file(environment)));
    places.push((Client::Cursor, at_home(".cursor/mcp.json")));
    for product in ["Code", "Code - Insiders"] {
        let data = vs_code_data(environment, os, product);
        places.push((Client::VsCode, under(data, "User/mcp.json")));
    }
    let gemini = named("GEMINI_CLI_HOME").or_else(|| at_home(""));
    places.push((Client::Gemini, under(gemini, ".gemini/settings.json")));
    let codex = named("CODEX_HOME").or_else(|| at_home(".codex"));
    places.push((Client::Codex, under(codex, "config.toml")));
    places.into_iter().filter_map(|(client, path)| Some((client, path?))).collect()
}

// The binary's tests see only the platform that they run on.
#[cfg(test)]
mod tests {
    use std::path::Path;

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
            let places = all(&environment, os);
            let has =
                |client, folder, file| places.contains(&(client, Path::new(folder).join(file)));
            let desktop = "Claude/claude_desktop_config.json";
            assert!(has(Client::ClaudeDesktop, folder, desktop), "{places:?}");
            assert!(has(Client::VsCode, folder, "Code/User/mcp.json"), "{places:?}");
            assert_eq!(has(Client::ClaudeDesktop, package, desktop), os == "windows");
        }
    }
}
