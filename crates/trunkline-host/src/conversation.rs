//! The conversation's messages, and the calls of the current question.

use std::mem;

use crate::CallRecord;
use crate::calls::CallBatch;
use crate::correction::mark_corrected;
use crate::message::{Message, Part, Reply};

#[derive(Default)]
pub(crate) struct Conversation {
    pub(crate) messages: Vec<Message>,
    /// Resources that go with the next question.
    pub(crate) attached: Vec<Part>,
    /// A prompt's messages, which go before it.
    pub(crate) loaded: Vec<Message>,
    /// Where the question starts, until the model has replied to it.
    unanswered: Option<usize>,
    pub(crate) batch: Option<CallBatch>,
    /// The calls for the current question, by reply.
    records: Vec<Vec<CallRecord>>,
}

impl Conversation {
    /// Adds a question, and says whether the model now has something to answer.
    pub(crate) fn open(&mut self, question: &str) -> bool {
        // The future of the question before may have been dropped.
        self.close();
        let start = self.messages.len();
        self.unanswered = Some(start);
        self.messages.append(&mut self.loaded);
        let mut parts = self.attached.clone();
        parts.extend((!question.trim().is_empty()).then(|| Part::Text(question.into())));
        self.messages.extend((!parts.is_empty()).then_some(Message::User(parts)));
        self.messages.len() > start
    }

    pub(crate) fn add_reply(&mut self, reply: Reply) {
        self.unanswered = None;
        self.attached.clear();
        self.messages.push(Message::Assistant(reply));
    }

    pub(crate) fn end_batch(&mut self) {
        let Some(CallBatch { records, results, .. }) = self.batch.take() else { return };
        self.messages.push(Message::Results(results));
        for success in records.iter().filter(|record| !record.is_failure()) {
            mark_corrected(&mut self.records, &success.call);
        }
        self.records.push(records);
    }

    /// Returns the question's calls. A question that got no reply is forgotten, so that it can be
    /// asked again, with its attachments.
    pub(crate) fn close(&mut self) -> Vec<CallRecord> {
        self.end_batch();
        if let Some(start) = self.unanswered.take() {
            self.messages.truncate(start);
        }
        mem::take(&mut self.records).into_iter().flatten().collect()
    }
}
