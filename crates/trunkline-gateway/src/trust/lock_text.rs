//! Writing the lock file, piece by piece, since it holds every definition of every server.

use std::io::{self, Write};

use trunkline::wire::Raw;

use super::canonical::{self, INDENT};
use super::lock_file::{INSTRUCTIONS, LockFile, PREVIOUS, Pin, ServerPins, VERSION};
use super::{ItemKind, previous_versions};

impl LockFile {
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let is_late = self.servers.values().flat_map(|pins| pins.values()).any(|pin| pin.is_late);
        let version = if is_late || !self.previous.is_empty() { VERSION } else { 1 };
        let mut root = ObjectWriter::new(out, 0);
        root.member("version", &version.to_string())?;
        let mut servers = root.object("servers")?;
        for (name, pins) in &self.servers {
            self.write_section(name, pins, servers.object(name)?)?;
        }
        servers.end()?;
        root.end()?;
        out.write_all(b"\n")
    }

    /// A digest of a server's section. `None` if the server was never seen.
    pub(crate) fn digest_of(&self, server: &str) -> Option<String> {
        let pins = self.servers.get(server)?;
        let write =
            |out: &mut dyn Write| self.write_section(server, pins, ObjectWriter::new(out, 0));
        canonical::digest_while_writing(&mut io::sink(), write).ok()
    }

    fn write_section(
        &self,
        server: &str,
        pins: &ServerPins,
        mut section: ObjectWriter<'_>,
    ) -> io::Result<()> {
        for kind in ItemKind::ALL {
            let mut pins = pins.iter().filter(|(key, _)| key.0 == kind).peekable();
            match (pins.peek(), kind.list()) {
                (None, _) => {}
                (Some((_, pin)), None) => write_pin(pin, section.object(INSTRUCTIONS)?)?,
                (Some(_), Some(list)) => {
                    let mut items = section.object(list.key())?;
                    pins.try_for_each(|(key, pin)| write_pin(pin, items.object(&key.1)?))?;
                    items.end()?;
                }
            }
        }
        if let Some(all) = self.previous.get(server) {
            section.member(PREVIOUS, &previous_versions::text(all))?;
        }
        section.end()
    }
}

fn write_pin(pin: &Pin, mut object: ObjectWriter<'_>) -> io::Result<()> {
    if !pin.accepted.is_empty() {
        let rules = Raw::from_iter(pin.accepted.iter().map(String::as_str));
        object.member("accepted", &canonical::text(&rules))?;
    }
    object.member("definition", &pin.text)?;
    if pin.is_late {
        object.member("late", "true")?;
    }
    object.end()
}

/// Lays an object out as canonical text is.
struct ObjectWriter<'a> {
    out: &'a mut dyn Write,
    depth: usize,
    is_empty: bool,
}

impl<'a> ObjectWriter<'a> {
    fn new(out: &'a mut dyn Write, depth: usize) -> Self {
        Self { out, depth, is_empty: true }
    }

    /// `value` is canonical text.
    fn member(&mut self, key: &str, value: &str) -> io::Result<()> {
        self.key(key)?;
        let new_line = format!("\n{}", INDENT.repeat(self.depth + 1));
        for (index, line) in value.split('\n').enumerate() {
            write!(self.out, "{}{line}", if index == 0 { "" } else { &new_line })?;
        }
        Ok(())
    }

    fn object(&mut self, key: &str) -> io::Result<ObjectWriter<'_>> {
        self.key(key)?;
        Ok(ObjectWriter::new(self.out, self.depth + 1))
    }

    fn key(&mut self, key: &str) -> io::Result<()> {
        let before = if std::mem::take(&mut self.is_empty) { '{' } else { ',' };
        write!(self.out, "{before}\n{}{}: ", INDENT.repeat(self.depth + 1), canonical::string(key))
    }

    fn end(self) -> io::Result<()> {
        match self.is_empty {
            true => self.out.write_all(b"{}"),
            false => write!(self.out, "\n{}}}", INDENT.repeat(self.depth)),
        }
    }
}
