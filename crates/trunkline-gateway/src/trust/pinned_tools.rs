//! What a lock file says that each server has, for an estimate that needs no gateway.

use std::collections::HashMap;
use std::path::Path;

use super::atomic_file;
use super::lock_file::LockFile;

/// The names of each server's pinned tools. None if the file is missing or can't be read.
pub fn pinned_tools(lock: &Path) -> HashMap<String, Vec<String>> {
    let lock =
        atomic_file::read(lock).ok().flatten().and_then(|bytes| LockFile::parse(&bytes).ok());
    let mut tools: HashMap<_, Vec<_>> = HashMap::new();
    for (server, tool) in lock.iter().flat_map(LockFile::tools) {
        tools.entry(server.to_owned()).or_default().push(tool.to_owned());
    }
    tools
}
