//! An approver's answer to a request for approval, as a plain value.

/// An answer to a request for approval, for `admin::approvals::decide`.
#[derive(Debug, Clone, Copy)]
pub struct Decision<'a> {
    pub(crate) approves: bool,
    pub(super) note: &'a str,
    pub(super) unless_approved: bool,
}

impl<'a> Decision<'a> {
    /// Lets the call run once, when its caller makes it again.
    pub const APPROVE: Self = Self { approves: true, note: "", unless_approved: false };
    /// Refuses the call until the request expires.
    pub const DENY: Self = Self { approves: false, note: "", unless_approved: false };
    /// The most characters that a note may have.
    pub const MAX_NOTE_CHARS: usize = 500;

    /// Adds a note for the audit log. The caller is shown the note of a denial.
    #[must_use]
    pub fn with_note(self, note: &'a str) -> Self {
        Self { note, ..self }
    }

    /// Makes the decision fail if this person has already approved. It guards a button against a
    /// second tap that lands before the page has changed.
    #[must_use]
    pub fn unless_approved(self) -> Self {
        Self { unless_approved: true, ..self }
    }
}
