//! The commands that a person is told to run.

use crate::login::{flag, quote};
use crate::upstream::Shared;

/// `trunkline trust TASK` for this gateway. It names the files, since the person's folder and
/// variables aren't the gateway's.
pub(crate) fn command(shared: &Shared, task: &str, server: Option<&str>) -> String {
    let files = flag("--config", shared.config_path.as_deref())
        + &flag("--state", Some(shared.state.dir()));
    match server.map(|name| (name.starts_with('-'), quote(name))) {
        Some((true, server)) => format!("trunkline trust {task}{files} -- {server}"),
        Some((false, server)) => format!("trunkline trust {task} {server}{files}"),
        None => format!("trunkline trust {task}{files}"),
    }
}

/// What a model is told of anything withheld. It has no word that a server chose.
pub(crate) fn advice(shared: &Shared, server: Option<&str>) -> String {
    format!(
        "Tell the user that whoever runs the gateway can see why with `{}`. Only a person may \
         approve.",
        command(shared, "diff", server)
    )
}
