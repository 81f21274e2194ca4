//! Checks each chain against its own MACs and against the store's checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;
use trunkline::Result;

use super::lines::Lines;
use super::record::{ParseError, Record};
use super::{Log, LogFile};
use crate::audit::chain::{AFTER_MAC, BEFORE_MAC, Link};
use crate::audit::files::DIRECTORY;
use crate::audit::key::{Key, Mac};
use crate::state::State;
use crate::store::{Chain, Origin};

/// What [`Log::verify`] found.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// How many chains there are.
    pub chains: u64,
    /// How many records are proven.
    pub records: u64,
    /// The first problem of each chain that has one.
    pub problems: Vec<Problem>,
    /// Chains that the store doesn't know, whose end can't be proven.
    pub without_checkpoint: Vec<String>,
    /// Chains of other state directories, which weren't among the logs and so weren't checked.
    pub elsewhere: Vec<UncheckedChain>,
}

/// A chain that the store knows from another state directory.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct UncheckedChain {
    /// The chain's name.
    pub chain: String,
    /// Where it was written.
    #[serde(flatten)]
    pub origin: Origin,
}

/// The point where a chain stops being trustworthy.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The chain's name.
    pub chain: String,
    /// The number of the first record that isn't as it was written.
    pub record: u64,
    /// What happened to it.
    pub damage: Damage,
    /// The file and the line where it should be.
    #[serde(skip)]
    pub location: Option<(PathBuf, u64)>,
}

/// What happened to a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Damage {
    /// Its line isn't what was signed.
    Edited,
    /// It is missing, and later ones follow.
    Removed,
    /// Another record stands in its place.
    Moved,
    /// The file that starts with it is gone.
    MissingFile,
    /// The store knows the chain, and no file has it.
    MissingChain,
    /// The chain ends before it, and before its checkpoint.
    TailCut,
    /// It was signed with a secret that this state directory doesn't have.
    UnknownKey,
    /// This build doesn't know its format.
    NewerFormat,
}

impl Log {
    /// Checks every chain with the secrets and checkpoints of `state`. An error means that it
    /// couldn't be done.
    pub async fn verify(&self, state: &State) -> Result<Verification> {
        // Checkpoints first, so that none is newer than the files that are read.
        let known = state.store().chains().await?;
        let mut chains = self.chains()?;
        let origins = self.origins(&known, &chains);
        // An SQLite store has only its own directory's chains, even if that directory was moved.
        let is_all = !state.store().is_shared() && origins.contains(&Origin::local(state.dir()));

        let (mut report, mut checkpoints) = (Verification::default(), BTreeMap::new());
        for Chain { id, origin, checkpoint } in known {
            if is_all || origins.contains(&origin) || chains.contains_key(&id) {
                chains.entry(id.clone()).or_default();
                checkpoints.extend(checkpoint.map(|checkpoint| (id, checkpoint)));
            } else {
                report.elsewhere.push(UncheckedChain { chain: id, origin });
            }
        }

        let keys: Vec<_> = state.secrets().iter().map(Key::of).collect();
        for (id, files) in &chains {
            let checkpoint = checkpoints.get(id);
            let mut verifier =
                ChainVerifier { id, files, keys: &keys, checkpoint, proven: Link::START };
            report.problems.extend(verifier.run()?);
            report.without_checkpoint.extend(checkpoint.is_none().then(|| id.clone()));
            report.chains += 1;
            report.records += verifier.proven.sequence;
        }
        Ok(report)
    }

    /// The state directories of which no chain may be missing: those that were given, and those
    /// that a given directory has files from. A single file stands only for its own chain.
    fn origins(&self, known: &[Chain], found: &BTreeMap<String, Vec<LogFile>>) -> BTreeSet<Origin> {
        let given = self.paths.iter().filter(|path| path.is_dir()).flat_map(|path| {
            let is_within = path.canonicalize().is_ok_and(|path| path.ends_with(DIRECTORY));
            [Some(Origin::local(path)), is_within.then(|| Origin::local(&path.join("..")))]
        });
        let is_listed = |file: &LogFile| !self.paths.contains(&file.path);
        let copied = (known.iter())
            .filter(|chain| found.get(&chain.id).is_some_and(|files| files.iter().any(is_listed)));
        given.flatten().chain(copied.map(|chain| chain.origin.clone())).collect()
    }
}

struct ChainVerifier<'a> {
    id: &'a str,
    files: &'a [LogFile],
    keys: &'a [Key],
    checkpoint: Option<&'a (u64, String)>,
    proven: Link,
}

impl ChainVerifier<'_> {
    fn run(&mut self) -> Result<Option<Problem>> {
        let mut lines = Lines::new(self.files.to_vec());
        while lines.advance()? {
            match self.next_link(&lines.text) {
                Ok(link) => self.proven = link,
                Err(damage) => {
                    let location =
                        lines.current_file().map(|file| (file.path.clone(), lines.number));
                    let damage = if damage == Damage::Removed { self.gap(lines)? } else { damage };
                    return Ok(Some(self.problem(damage, location)));
                }
            }
        }
        let is_short = self.checkpoint.is_some_and(|(end, _)| *end > self.proven.sequence);
        let damage = if self.files.is_empty() { Damage::MissingChain } else { Damage::TailCut };
        Ok(is_short.then(|| self.problem(damage, None)))
    }

    fn next_link(&self, line: &[u8]) -> Result<Link, Damage> {
        let record = Record::parse(line).map_err(|why| match why {
            ParseError::Damaged => Damage::Edited,
            ParseError::Newer(_) => Damage::NewerFormat,
        })?;
        let key = self.keys.iter().find(|key| record.has("key", &key.id));
        // A chain has one key, so only its first record can have an unknown one.
        let is_first = self.proven.sequence == 0;
        let key = key.ok_or(if is_first { Damage::UnknownKey } else { Damage::Edited })?;
        let mac = signature(line, key).ok_or(Damage::Edited)?;

        let sequence = self.proven.sequence + 1;
        let is_another = |(at, stored): &(u64, String)| *at == sequence && stored != mac.as_str();
        if !record.has("chain", self.id) || record.sequence < sequence {
            Err(Damage::Moved)
        } else if record.sequence > sequence {
            Err(Damage::Removed)
        } else if !record.has("prev", self.proven.mac.as_str())
            || self.checkpoint.is_some_and(is_another)
        {
            Err(Damage::Edited)
        } else {
            Ok(Link { sequence, mac })
        }
    }

    /// Works out why the next record's number is too high.
    fn gap(&self, mut rest: Lines) -> Result<Damage> {
        let wanted = self.proven.sequence + 1;
        let skips_a_file = rest.number == 1
            && rest.current_file().is_some_and(|file| file.first > wanted)
            && self.files.iter().all(|file| file.first != wanted);
        while rest.advance()? {
            if Record::parse(&rest.text).is_ok_and(|record| record.sequence == wanted) {
                return Ok(Damage::Moved);
            }
        }
        Ok(if skips_a_file { Damage::MissingFile } else { Damage::Removed })
    }

    fn problem(&self, damage: Damage, location: Option<(PathBuf, u64)>) -> Problem {
        Problem { chain: self.id.into(), record: self.proven.sequence + 1, damage, location }
    }
}

/// The MAC at the end of a line, if it is the right one.
fn signature(line: &[u8], key: &Key) -> Option<Mac> {
    let rest = line.strip_suffix(AFTER_MAC.as_bytes())?;
    let (rest, claimed) = rest.split_last_chunk::<{ Mac::LENGTH }>()?;
    let mac = key.sign(rest.strip_suffix(BEFORE_MAC.as_bytes())?);
    (mac.as_str().as_bytes() == claimed).then_some(mac)
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.damage {
            Damage::Edited => "was edited",
            Damage::Removed => "was removed",
            Damage::Moved => "was moved, or another was put in its place",
            Damage::MissingFile => "is missing, and so is the file that starts with it",
            Damage::MissingChain => "is missing, and so is every file of this chain",
            Damage::TailCut => "is missing: the tail was cut behind the last checkpoint",
            Damage::UnknownKey => {
                "names an unknown key; add the retired secret to TRUNKLINE_SECRET"
            }
            Damage::NewerFormat => "has a newer format; run the Trunkline that wrote it",
        };
        write!(f, "chain {}: record {} {what}", self.chain, self.record)?;
        self.location.iter().try_for_each(|(path, line)| write!(f, " ({}:{line})", path.display()))
    }
}
