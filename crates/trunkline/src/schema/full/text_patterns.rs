//! Has `jsonschema` match the keyword `pattern` as the built-in validator does.

use std::cell::RefCell;

use jsonschema::{Keyword, ValidationError, ValidationOptions};
use serde_json::Value;

use crate::schema::limits::out_of_steps;
use crate::schema::pattern::{BACKTRACKING, Matcher, Pattern};
use crate::work::Budget;

thread_local! {
    /// A keyword is told nothing of the check that it is in, and can only say yes or no.
    static CURRENT: RefCell<Option<(Matcher, Budget)>> = const { RefCell::new(None) };
}

/// While it lives, the patterns that are matched on this thread share one budget.
pub(in crate::schema) struct Check(());

impl Check {
    pub(in crate::schema) fn start(budget: Budget) -> Self {
        CURRENT.set(Some((Matcher::default(), budget)));
        Self(())
    }

    /// If it fails, no verdict since the start can be trusted.
    pub(in crate::schema) fn within_limits(&self) -> Result<(), String> {
        self.with(|_, _| {})
    }

    /// Does some work on the budget, and fails as [`Check::within_limits`] does.
    pub(super) fn with(&self, work: impl FnOnce(&mut Matcher, &Budget)) -> Result<(), String> {
        CURRENT.with_borrow_mut(|current| {
            let (matcher, budget) = current.as_mut().ok_or("the check has ended")?;
            work(matcher, budget);
            match budget.is_stopped() {
                true => Err(matcher.passed_limit().unwrap_or_else(|| out_of_steps(budget))),
                false => Ok(()),
            }
        })
    }
}

impl Drop for Check {
    fn drop(&mut self) {
        CURRENT.take();
    }
}

/// `admit` says why a pattern can't be used, if it can't. Values are validated within a [`Check`].
pub(in crate::schema) fn options(
    admit: impl Fn(&str) -> Result<(), String> + Send + Sync + 'static,
) -> ValidationOptions<'static> {
    let admit = std::sync::Arc::new(admit);
    let options = jsonschema::options().offline().should_validate_formats(false);
    ["pattern", BACKTRACKING].into_iter().fold(options, |options, keyword| {
        let admit = admit.clone();
        options.with_keyword(keyword, move |_, source, _| {
            let source = source.as_str().ok_or_else(|| ValidationError::custom("it is no text"))?;
            admit(source).map_err(ValidationError::custom)?;
            Ok(Box::new(Pattern::new(source, false)))
        })
    })
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        let fault = || format!("the text does not match \"{}\"", self.source);
        self.is_valid(value).then_some(()).ok_or_else(|| ValidationError::custom(fault()))
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        let Some(text) = value.as_str() else { return true };
        CURRENT.with_borrow_mut(|current| {
            current.as_mut().is_some_and(|(matcher, budget)| matcher.matches(self, text, budget))
        })
    }
}
