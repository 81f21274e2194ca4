//! A trace, a log or a pasted request as a sequence diagram. An upload is read and forgotten.

mod diagram;

use std::fs::File;
use std::io::{self, BufReader, Cursor, Seek, SeekFrom};
use std::path::Path;

use askama::Template;
use axum::extract::Multipart;
use axum::extract::multipart::{MultipartError, MultipartRejection};
use bytes::Bytes;
use http::StatusCode;

use self::diagram::{Diagram, Keep, RowContent};
use crate::access::{Operator, Session};
use crate::app::blocking;
use crate::view::{Badge, Layout, Page, Problem, count, filters, render, render_as};

/// The limit for an upload, and for how much of the gateway's own recording is read.
pub(crate) const MAX_BYTES: usize = 32 << 20;

#[derive(Template)]
#[template(path = "trace.html")]
struct Trace {
    layout: Layout,
    has_recording: bool,
    name: String,
    diagram: Option<Diagram>,
    error: Option<String>,
}

pub(crate) async fn choose(session: Session) -> Page {
    render(&Trace::new(&session).await)
}

pub(crate) async fn upload(session: Session, form: Result<Multipart, MultipartRejection>) -> Page {
    let help = "Choose a file of less than 32 MiB, or give it to `trunkline explain`.";
    let form = form.map_err(|it| Problem::new(it.status(), "No file came with the form.", help))?;
    let (token, name, bytes) = receive(form).await.map_err(|error| {
        Problem::new(error.status(), "The file is too large, or was cut short.", help)
    })?;
    session.check_csrf(&token)?;
    draw(&session, name, || Diagram::read(Cursor::new(bytes), Keep::First)).await
}

pub(crate) async fn recording(Operator(session): Operator) -> Page {
    let path = session.app.recording.clone().ok_or_else(Problem::not_found)?;
    let name = path.display().to_string();
    draw(&session, name, move || Diagram::read(open_tail(&path)?, Keep::Last)).await
}

async fn draw(
    session: &Session,
    name: String,
    read: impl FnOnce() -> io::Result<Diagram> + Send + 'static,
) -> Page {
    let permit = session.app.diagram_permit.clone().acquire_owned().await;
    let diagram = blocking(move || (read(), permit).0).await?;
    let page = Trace::new(session).await;
    let error = match diagram {
        Ok(diagram) if diagram.summary.understood > 0 => {
            return render(&Trace { name, diagram: Some(diagram), ..page });
        }
        Ok(_) => format!("{name} holds no MCP message."),
        Err(error) => format!("Can't read {name}: {error}."),
    };
    render_as(StatusCode::UNPROCESSABLE_ENTITY, &Trace { error: Some(error), ..page })
}

/// The form's token, and the file's name and content.
async fn receive(mut form: Multipart) -> Result<(String, String, Bytes), MultipartError> {
    let (mut token, mut name, mut bytes) = Default::default();
    while let Some(field) = form.next_field().await? {
        if field.name() == Some("csrf") {
            token = field.text().await?;
        } else {
            name = field.file_name().unwrap_or_default().to_owned();
            bytes = field.bytes().await?;
        }
    }
    Ok((token, name, bytes))
}

fn open_tail(path: &Path) -> io::Result<BufReader<File>> {
    // Reading a pipe or a terminal would take data away from its real reader.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_BYTES as u64)))?;
    Ok(BufReader::new(file))
}

impl Trace {
    async fn new(session: &Session) -> Self {
        Self {
            layout: Layout::of(session, "Calls").await,
            has_recording: session.is_operator && session.app.recording.is_some(),
            name: String::new(),
            diagram: None,
            error: None,
        }
    }
}
