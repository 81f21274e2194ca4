//! A call, an ask, progress, logging, cancellation and changes, for each pairing.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Notify;
use trunkline::client::PartialArgument;
use trunkline::model::{Change, Content, Filter, Level, Resource, ResourceTemplate};
use trunkline::server::Offerings;
use trunkline::{
    Answer, Args, Ask, AskKind, Client, Context, Json, Outcome, Server, State, Tool, ToolResult,
};

use crate::hop::{Hop, MODERN, NEWEST_LEGACY, Transport, gateway};

const REVISIONS: [&str; 5] = [MODERN, NEWEST_LEGACY, "2025-06-18", "2025-03-26", "2024-11-05"];
const TRANSPORTS: [Transport; 2] = [Transport::Stdio, Transport::Http];
const FIRST_WITH_FORMS: &str = "2025-06-18";

#[derive(Deserialize, Serialize, JsonSchema)]
struct Name {
    name: String,
}

#[derive(Default)]
struct Waiting {
    started: Notify,
    stopped: Notify,
}

async fn greet(cx: Context) -> ToolResult<Json<Name>> {
    Ok(Json(cx.ask("name", "Who are you?").await?))
}

async fn consult(cx: Context) -> ToolResult<String> {
    Ok(cx.ask_with("model", Ask::sampling("Say hello", 9)).await?.content().unwrap().to_string())
}

async fn work(cx: Context) -> Vec<Content> {
    cx.progress(1.0, Some(2.0), Some("half")).await;
    cx.log(Level::Warning, "trouble").await;
    cx.progress(2.0, Some(2.0), None).await;
    vec![
        Content::text("done"),
        Content::link(note()),
        Content::image(b"p", "image/png"),
        Content::audio(b"w", "audio/wav"),
    ]
}

async fn wait(cx: Context, waiting: State<Arc<Waiting>>) {
    waiting.started.notify_one();
    tokio::spawn(async move {
        cx.cancelled().await;
        waiting.stopped.notify_one();
    });
    std::future::pending().await
}

fn note() -> Resource {
    Resource::new("note://1", "note", "A note")
}

fn server() -> (Server, Offerings, Arc<Waiting>) {
    let waiting = Arc::<Waiting>::default();
    let hello = |Args(Name { name }): Args<Name>| async move { format!("Hello, {name}") };
    let server = Server::new("test", "1")
        .state(waiting.clone())
        .tool("hello", "Says hello", hello)
        .tool("greet", "Asks the user", greet)
        .tool("consult", "Asks the model", consult)
        .tool("work", "Reports progress", work)
        .tool("wait", "Waits until it is cancelled", wait)
        .prompt("hello", "Says hello", hello)
        .resource(note(), || async { "text" })
        .resource_template(ResourceTemplate::new("hello://{name}", "hello", "Greetings"), hello)
        .completion(|| async { vec!["Ada".to_owned()] });
    let offerings = server.offerings();
    (server, offerings, waiting)
}

struct Pairing {
    client: Client,
    prefix: &'static str,
    /// The older of the revisions on the way.
    oldest: &'static str,
    offerings: Offerings,
    waiting: Arc<Waiting>,
}

impl Pairing {
    async fn play(&self) {
        let all = async {
            self.calls_reads_and_gets().await;
            self.asks().await;
            self.progress_and_logging().await;
            self.cancellation().await;
            self.changes().await;
        };
        tokio::time::timeout(Duration::from_secs(120), all).await.expect("something never came");
        self.client.close().await;
    }

    fn name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    async fn calls_reads_and_gets(&self) {
        let (client, hello, ada) = (&self.client, self.name("hello"), json!({"name": "Ada"}));
        assert_eq!(client.call(&hello, &ada).await.unwrap().text(), "Hello, Ada");
        assert_eq!(client.call(&hello, ()).await.unwrap_err().outcome(), Outcome::InvalidArguments);
        assert_eq!(client.call("none", ()).await.unwrap_err().outcome(), Outcome::UnknownTool);
        assert_eq!(
            client.prompt(&hello, &ada).await.unwrap()[0].content().as_text().unwrap(),
            "Hello, Ada"
        );
        assert_eq!(
            client.complete(PartialArgument::prompt(&hello, "name", "A")).await.unwrap().values,
            ["Ada"]
        );
        let uri = client.templates().await.unwrap()[0].uri_template().replace("{name}", "Bo");
        assert_eq!(client.read(&uri).await.unwrap()[0].as_text().unwrap(), "Hello, Bo");
        let missing = client.read(&uri.replace("hello", "none")).await.unwrap_err();
        assert_eq!((missing.outcome(), missing.code()), (Outcome::UnknownTool, Some(-32602)));
    }

    async fn asks(&self) {
        assert!(
            self.client.call(&self.name("consult"), ()).await.unwrap().text().contains("Hi there")
        );
        if self.oldest >= FIRST_WITH_FORMS {
            let Name { name } =
                self.client.call(&self.name("greet"), ()).await.unwrap().structured().unwrap();
            assert_eq!(name, "Ada");
        }
    }

    async fn progress_and_logging(&self) {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let (progress, log) = (heard.clone(), heard.clone());
        let client = self
            .client
            .with_progress(move |it| progress.lock().push(it.progress.to_string()))
            .with_log(Level::Warning, move |it| log.lock().push(it.data.to_string()));
        assert_eq!(client.call(&self.name("work"), ()).await.unwrap().content().len(), 4);
        assert_eq!(*heard.lock(), ["1", "\"trouble\"", "2"]);
    }

    async fn cancellation(&self) {
        let name = self.name("wait");
        tokio::select! {
            result = self.client.call(&name, ()) => panic!("{result:?}"),
            () = self.waiting.started.notified() => {}
        }
        self.waiting.stopped.notified().await;
    }

    async fn changes(&self) {
        let before = self.client.tools().await.unwrap().len();
        let uri = self.client.resources().await.unwrap()[0].uri().into_owned();
        let mut subscription =
            self.client.listen(Filter::lists().with_resource(&uri)).await.unwrap();
        self.offerings.add_tool(Tool::new("late", "Added while serving"), || async {}).unwrap();
        assert_eq!(subscription.next().await.unwrap(), Some(Change::Tools));
        assert_eq!(self.client.tools().await.unwrap().len(), before + 1);
        self.offerings.resource_updated("note://1");
        assert_eq!(subscription.next().await.unwrap(), Some(Change::Resource(uri)));
    }
}

async fn connect(hop: &Hop, revision: &str) -> Client {
    let client = Client::builder(hop.target())
        .on_ask(&[AskKind::Form], |_| async { Ok(Answer::form(json!({"name": "Ada"}))) })
        .on_ask(&[AskKind::Sampling], |_| async {
            Ok(Answer::sampled("script", Content::text("Hi there")))
        });
    let client = client.connect().await.unwrap();
    assert_eq!(client.connection().version(), revision);
    client
}

#[tokio::test]
async fn every_revision_works_directly_on_each_transport() {
    for revision in REVISIONS {
        for transport in TRANSPORTS {
            let name = format!("direct-{revision}-{transport:?}");
            println!("{name}");
            let (server, offerings, waiting) = server();
            let hop = Hop::new(server.into_frontend().unwrap(), revision, transport).await;
            let client = connect(&hop, revision).await;
            Pairing { client, prefix: "", oldest: revision, offerings, waiting }.play().await;
            hop.save(&name);
        }
    }
}

async fn through_the_gateway(client_transport: Transport, server_transport: Transport) {
    for client_revision in REVISIONS {
        for server_revision in REVISIONS {
            let name = format!(
                "{client_revision}-{client_transport:?}-to-{server_revision}-{server_transport:?}"
            );
            println!("{name}");
            let (server, offerings, waiting) = server();
            let back =
                Hop::new(server.into_frontend().unwrap(), server_revision, server_transport).await;
            let state = tempfile::tempdir().unwrap();
            let gateway = gateway(&back.entry("s"), &state).await;
            let front =
                Hop::new(gateway.frontend(None).unwrap(), client_revision, client_transport).await;
            let (client, oldest) =
                (connect(&front, client_revision).await, client_revision.min(server_revision));
            Pairing { client, prefix: "s__", oldest, offerings, waiting }.play().await;
            gateway.shutdown().await;
            front.save(&format!("{name}-front"));
            back.save(&format!("{name}-back"));
        }
    }
}

#[tokio::test]
async fn every_pair_of_revisions_works_from_stdio_to_stdio() {
    through_the_gateway(Transport::Stdio, Transport::Stdio).await;
}

#[tokio::test]
async fn every_pair_of_revisions_works_from_stdio_to_http() {
    through_the_gateway(Transport::Stdio, Transport::Http).await;
}

#[tokio::test]
async fn every_pair_of_revisions_works_from_http_to_stdio() {
    through_the_gateway(Transport::Http, Transport::Stdio).await;
}

#[tokio::test]
async fn every_pair_of_revisions_works_from_http_to_http() {
    through_the_gateway(Transport::Http, Transport::Http).await;
}
