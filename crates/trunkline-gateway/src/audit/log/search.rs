//! Searches for calls from the end of the log, so that recent ones are found fast in any log.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use trunkline::{Outcome, Result};

use super::lines::Lines;
use super::record::{Record, RecordSummary};
use super::reverse_lines::ReverseLines;
use super::{Log, LogEntry, LogFile, latest_possible};

const OUTCOME_MARKER: &str = r#""type":"outcome","intent":"#;

/// A position among the records of all chains, for paging. Its text form fits in a URL.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    time: SystemTime,
    chain: String,
    sequence: u64,
}

/// Which calls to look for, and for how long.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Search {
    /// Only this caller's.
    pub principal: Option<String>,
    /// Only those that ended this way.
    pub outcome: Option<Outcome>,
    /// Only those before this.
    pub before: Option<Cursor>,
    /// Only those from this time on.
    pub since: SystemTime,
    /// The most calls to return.
    pub limit: usize,
    /// How long to search before returning what was found, with a cursor to the rest.
    pub timeout: Duration,
}

/// The result of a [`Search`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SearchResults {
    /// The newest first. One that has neither `duration_ms` nor a `reason` has no outcome in the
    /// log, and counts as `outcome_unknown`.
    pub calls: Vec<LogEntry>,
    /// The `before` of the next search, unless the whole log was searched.
    pub rest: Option<Cursor>,
    /// When the oldest unfinished call that it saw began. That call may match once it ends.
    pub open_since: Option<SystemTime>,
}

impl Search {
    /// A search with no filter, from the end of the log.
    pub fn new(limit: usize, timeout: Duration) -> Self {
        Self { principal: None, outcome: None, before: None, since: UNIX_EPOCH, limit, timeout }
    }
}

impl Log {
    /// The latest calls that match. `keep` can drop or edit each; pass `Some` to keep all. Damaged
    /// lines are skipped, and nothing is verified.
    pub fn search(
        &self,
        search: &Search,
        keep: impl Fn(LogEntry) -> Option<LogEntry>,
    ) -> Result<SearchResults> {
        let deadline = Instant::now() + search.timeout;
        // A chain is opened only when it may hold the next record.
        let waiting = |(chain, files): (String, Vec<LogFile>)| {
            let latest = Cursor { time: latest_possible(&files), chain, sequence: 0 };
            (latest, QueuedChain::Closed(files))
        };
        let mut queue: BTreeMap<_, _> = self.chains()?.into_iter().map(waiting).collect();
        let mut found = SearchResults::default();
        while let Some((mut cursor, queued)) =
            queue.pop_last().filter(|it| it.0.time >= search.since)
        {
            let mut reader = match queued {
                QueuedChain::Closed(files) => Box::new(Reader::open(self, &cursor, files, search)?),
                QueuedChain::Open(mut reader) => {
                    let is_late = found.rest.is_some() && Instant::now() >= deadline;
                    if is_late || found.calls.len() >= search.limit {
                        return Ok(found);
                    }
                    found.calls.extend(reader.entry(cursor.sequence, search).and_then(&keep));
                    found.rest = Some(cursor.clone());
                    found.open_since = reader.is_open.then_some(cursor.time).or(found.open_since);
                    reader
                }
            };
            if let Some((sequence, time)) = reader.next_record(search)? {
                (cursor.sequence, cursor.time) = (sequence, time);
                queue.insert(cursor, QueuedChain::Open(reader));
            }
        }
        Ok(SearchResults { rest: None, ..found })
    }

    /// The call whose record has this number in this chain.
    pub fn call(&self, chain: &str, sequence: u64) -> Result<Option<LogEntry>> {
        let Some(files) = self.chains()?.remove(chain) else { return Ok(None) };
        let anything = Search::new(1, Duration::ZERO);
        let lines = ReverseLines::before(files, |it, _| it <= sequence)?;
        let mut reader = Reader::new(lines, UNIX_EPOCH);
        let found = reader.next_record(&anything)?.filter(|(found, _)| *found == sequence);
        Ok(found.and_then(|_| reader.entry(sequence, &anything)))
    }
}

enum QueuedChain {
    Closed(Vec<LogFile>),
    Open(Box<Reader>),
}

struct Reader {
    lines: ReverseLines,
    /// The earliest time of the current record and those after it. Chains are merged by this, since
    /// it never falls along a chain, even where the clock stepped back.
    earliest: SystemTime,
    /// The lines after the starting point, which may hold the outcomes of earlier calls.
    later: Option<Lines>,
    /// Outcomes and durations by intent. Reading backwards, an outcome comes before its intent.
    outcomes: HashMap<u64, (Outcome, Option<u64>)>,
    /// The outcome of the current line, if it is a refusal.
    refusal: Option<Outcome>,
    matches_principal: bool,
    /// Whether the current line is an intent with no outcome in the log.
    is_open: bool,
}

impl Reader {
    /// `chain` has the chain's name and its latest possible time.
    fn open(log: &Log, chain: &Cursor, files: Vec<LogFile>, search: &Search) -> Result<Self> {
        let (name, before) = (&chain.chain, search.before.as_ref());
        let lines = match before {
            Some(cursor) if cursor.chain == *name => {
                ReverseLines::before(files, |sequence, _| sequence < cursor.sequence)
            }
            Some(cursor) if cursor < chain => {
                let is_early = |time| (time, name) < (cursor.time, &cursor.chain);
                ReverseLines::from(files, |path| log.ordered.boundary(name, path, is_early))
            }
            _ => ReverseLines::before(files, |_, _| true),
        };
        Ok(Self::new(lines?, before.map_or(chain.time, |cursor| cursor.time.min(chain.time))))
    }

    fn new(lines: ReverseLines, earliest: SystemTime) -> Self {
        Self {
            lines,
            earliest,
            later: None,
            outcomes: HashMap::new(),
            refusal: None,
            matches_principal: false,
            is_open: false,
        }
    }

    /// Steps back to the previous record that isn't an outcome.
    fn next_record(&mut self, search: &Search) -> Result<Option<(u64, SystemTime)>> {
        while self.lines.step_back()? {
            let Some((summary, time)) = RecordSummary::parse(self.lines.line()) else { continue };
            self.earliest = self.earliest.min(time);
            if let Some((intent, outcome)) = summary.intent.zip(summary.outcome) {
                self.outcomes.insert(intent, (outcome, summary.duration_us));
            } else {
                (self.refusal, self.is_open) = (summary.outcome, false);
                self.matches_principal = matches!(summary.kind, "intent" | "refusal")
                    && search.principal.as_ref().is_none_or(|name| *name == summary.principal);
                return Ok(Some((summary.sequence, self.earliest)));
            }
        }
        Ok(None)
    }

    /// The current line, if it matches the search.
    fn entry(&mut self, sequence: u64, search: &Search) -> Option<LogEntry> {
        let known = self.outcomes.remove(&sequence);
        self.matches_principal.then_some(())?;
        let ending = self.refusal.is_none().then(|| {
            let found = known.or_else(|| self.find_later_outcome(sequence));
            self.is_open = found.is_none();
            found.unwrap_or((Outcome::OutcomeUnknown, None))
        });
        let outcome = self.refusal.or(ending.map(|(outcome, _)| outcome));
        search.outcome.is_none_or(|wanted| outcome == Some(wanted)).then_some(())?;
        Some(LogEntry::of(Record::parse(self.lines.line()).ok()?, ending))
    }

    fn find_later_outcome(&mut self, wanted: u64) -> Option<(Outcome, Option<u64>)> {
        let later = self.later.get_or_insert_with(|| self.lines.later());
        // This may go to the end of the chain, so most lines are skipped unparsed.
        let finder = memchr::memmem::Finder::new(OUTCOME_MARKER);
        let intent_in = |line: &[u8]| {
            let digits =
                line[finder.find(line)? + OUTCOME_MARKER.len()..].split(|it| *it == b',').next()?;
            str::from_utf8(digits).ok()?.parse::<u64>().ok()
        };
        while later.advance().unwrap_or(true) {
            if intent_in(&later.text).is_none_or(|intent| intent > wanted) {
                continue;
            }
            let Some((summary, _)) = RecordSummary::parse(&later.text) else { continue };
            let Some((intent, outcome)) = summary.intent.zip(summary.outcome) else { continue };
            if intent == wanted {
                return Some((outcome, summary.duration_us));
            }
            self.outcomes.insert(intent, (outcome, summary.duration_us));
        }
        None
    }
}

impl Cursor {
    /// When its record was written, or the earlier time to which the clock then stepped back.
    pub fn time(&self) -> SystemTime {
        self.time
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = self.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        write!(f, "{micros}.{}.{}", self.sequence, self.chain)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.splitn(3, '.');
        let mut read = || {
            let time =
                UNIX_EPOCH.checked_add(Duration::from_micros(parts.next()?.parse().ok()?))?;
            Some(Self { time, sequence: parts.next()?.parse().ok()?, chain: parts.next()?.into() })
        };
        read().ok_or("it is no place in the audit log")
    }
}
