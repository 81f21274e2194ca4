//! The data of the layout around every page: the menu and the signed-in user.

use crate::access::Session;
use crate::app::App;
use crate::pages::approvals;

#[derive(Default)]
pub(crate) struct Layout {
    pub(crate) root: String,
    /// The entry of the menu that the page belongs to.
    pub(crate) section: &'static str,
    /// Empty for someone who is signed out, as is `csrf`.
    pub(crate) name: String,
    pub(crate) csrf: String,
    pub(crate) is_operator: bool,
    /// How many requests wait for this user's approval.
    pub(crate) waiting: usize,
}

impl Layout {
    pub(crate) async fn of(session: &Session, section: &'static str) -> Self {
        // If the store fails, the approvals page reports it.
        let requests = approvals::visible(session).await.unwrap_or_default();
        Self {
            root: session.app.root.clone(),
            section,
            name: session.name().into(),
            csrf: session.csrf_token(),
            is_operator: session.is_operator,
            waiting: approvals::waiting_for(session, &requests),
        }
    }

    pub(crate) fn signed_out(app: &App) -> Self {
        Self { root: app.root.clone(), ..Self::default() }
    }

    /// The title and the path of each section that the user may open.
    pub(crate) fn menu(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let sections = [
            ("Overview", "", self.is_operator),
            ("Catalog", "/catalog", true),
            ("Calls", "/calls", true),
            ("Approvals", "/approvals", true),
            ("Trust", "/trust", self.is_operator),
        ];
        sections.into_iter().filter_map(|(title, path, is_open)| is_open.then_some((title, path)))
    }
}
