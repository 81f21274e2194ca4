//! A legacy server on stdio with state in each process. A process is only a relay to this test.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// A folder that the server can't find.
pub(super) const MISSING: &str = "file:///missing";

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Behaviour {
    #[default]
    Plain,
    /// As the filesystem server: after the handshake and each change, and keeps the last
    /// if it gets none, or only [`MISSING`].
    AsksForRoots,
    AsksForRootsOnce,
    /// In its first call, and after each change.
    AsksForRootsInACall,
    /// These four are what a process does while another is running.
    Exits,
    ExitsAfterTheHandshake,
    ExitsBeforeItsFirstAnswer,
    Hangs,
}

#[derive(Clone)]
pub(super) struct Stateful {
    port: u16,
    behaviour: Behaviour,
    /// How many processes have started, and how many are running.
    counts: watch::Sender<(usize, usize)>,
    /// The roots that any process was given last.
    pub(super) last_roots: watch::Sender<String>,
    /// What each process lists besides its own tools.
    pub(super) common_tools: Arc<Mutex<Vec<&'static str>>>,
}

#[derive(Default)]
struct Process {
    note: String,
    tools: Vec<String>,
    is_offered_roots: bool,
    roots: Option<Vec<String>>,
    /// The call that waits for roots.
    waiting: Option<Value>,
}

impl Stateful {
    pub(super) async fn new(behaviour: Behaviour) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, counts) = (listener.local_addr().unwrap().port(), watch::Sender::new((0, 0)));
        let server = Self {
            port,
            behaviour,
            counts,
            last_roots: Default::default(),
            common_tools: Arc::default(),
        };
        let serving = server.clone();
        tokio::spawn(async move {
            loop {
                let (stream, server) = (listener.accept().await.unwrap().0, serving.clone());
                server.counts.send_modify(|it| *it = (it.0 + 1, it.1 + 1));
                tokio::spawn(async move {
                    server.run(stream).await;
                    server.counts.send_modify(|it| it.1 -= 1);
                });
            }
        });
        server
    }

    /// Its table in `trunkline.toml`. The relay ends when either side does.
    pub(super) fn entry(&self) -> String {
        let relay = format!(
            "exec 3<>/dev/tcp/127.0.0.1/{} 4<&0; cat <&3 & cat <&4 >&3 & wait -n",
            self.port
        );
        format!("[servers.s]\ncommand = 'bash'\nargs = {}\nera = 'legacy'\n", json!(["-c", relay]))
    }

    pub(super) fn started(&self) -> usize {
        self.counts.borrow().0
    }

    pub(super) async fn until(&self, started: usize, running: usize) {
        self.counts.subscribe().wait_for(|it| *it == (started, running)).await.unwrap();
    }

    async fn run(&self, stream: TcpStream) {
        stream.set_nodelay(true).unwrap();
        let when_second =
            if self.counts.borrow().1 > 1 { self.behaviour } else { Behaviour::Plain };
        let (input, mut output) = stream.into_split();
        let (mut lines, mut process) = (BufReader::new(input).lines(), Process::default());
        while let Ok(Some(line)) = lines.next_line().await {
            let message: Value = serde_json::from_str(&line).unwrap();
            match when_second {
                Behaviour::Exits => return,
                Behaviour::ExitsAfterTheHandshake if message["method"] != "initialize" => return,
                Behaviour::ExitsBeforeItsFirstAnswer if message["method"] == "tools/call" => return,
                Behaviour::Hangs => continue,
                _ if message["params"]["name"] == "crash" => return,
                _ => {}
            }
            for mut answer in self.answer(&mut process, &message) {
                answer["jsonrpc"] = "2.0".into();
                let _gone = output.write_all(format!("{answer}\n").as_bytes()).await;
            }
        }
    }

    fn answer(&self, process: &mut Process, message: &Value) -> Vec<Value> {
        let result = |result: Value| json!({ "id": message["id"], "result": result });
        let ask = |behaviours: &[Behaviour]| {
            let asks = process.is_offered_roots && behaviours.contains(&self.behaviour);
            Vec::from_iter(asks.then(|| json!({ "id": "r", "method": "roots/list" })))
        };
        match message["method"].as_str() {
            Some("initialize") => {
                process.is_offered_roots =
                    message["params"]["capabilities"]["roots"]["listChanged"] == true;
                let capabilities = json!({ "tools": { "listChanged": true } });
                vec![result(
                    json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities }),
                )]
            }
            Some("notifications/initialized") => {
                ask(&[Behaviour::AsksForRoots, Behaviour::AsksForRootsOnce])
            }
            Some("notifications/roots/list_changed") => {
                ask(&[Behaviour::AsksForRoots, Behaviour::AsksForRootsInACall])
            }
            Some("tools/list") => {
                let common = self.common_tools.lock().clone();
                let names = ["note", "roots", "enable", "crash"].into_iter().chain(common);
                let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
                let tools = names.chain(process.tools.iter().map(String::as_str)).map(tool);
                vec![result(json!({ "tools": Value::from_iter(tools) }))]
            }
            Some("tools/call")
                if process.roots.is_none() && self.behaviour == Behaviour::AsksForRootsInACall =>
            {
                let asks = ask(&[self.behaviour]);
                process.waiting = Some(message.clone());
                asks
            }
            Some("tools/call") => process.call(message),
            Some("ping") => vec![result(json!({}))],
            Some(_) => Vec::new(),
            None => {
                let roots = message["result"]["roots"].as_array().unwrap().iter();
                let roots =
                    Vec::from_iter(roots.map(|root| root["uri"].as_str().unwrap().to_owned()));
                self.last_roots.send_replace(roots.join(" "));
                if roots.iter().any(|root| root != MISSING) || process.roots.is_none() {
                    process.roots = Some(roots);
                }
                process.waiting.take().map(|call| process.call(&call)).unwrap_or_default()
            }
        }
    }
}

impl Process {
    /// `note` returns the last note, and keeps the new one.
    fn call(&mut self, call: &Value) -> Vec<Value> {
        let given = call["params"]["arguments"]["text"].as_str().unwrap_or_default().to_owned();
        let mut answers = Vec::new();
        let text = match call["params"]["name"].as_str().unwrap() {
            "note" => std::mem::replace(&mut self.note, given),
            "roots" => self.roots.clone().unwrap_or_default().join(" "),
            "enable" => {
                self.tools.extend(Some(given).filter(|name| !name.is_empty()));
                answers.push(json!({ "method": "notifications/tools/list_changed" }));
                String::new()
            }
            other => format!("{other} ran"),
        };
        let content = json!([{ "type": "text", "text": text }]);
        answers.push(json!({ "id": call["id"], "result": { "content": content } }));
        answers
    }
}
