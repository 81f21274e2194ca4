//! The chat's slash commands.

use trunkline::model::{List, Prompt};
use trunkline::wire::Object;
use trunkline_host::Host;

use crate::arguments::pairs;
use crate::commands::list;
use crate::failure::Failure;
use crate::hosting::Output;
use crate::signals::interrupted;
use crate::terminal::{self, escape};

const HELP: &str = "\
/tools               The tools that the model is offered, and those left out
/prompts             The servers' prompts
/NAME [KEY=VALUE]…   Sends the prompt of that name; so does /prompt NAME
/resources           The servers' resources
/attach URI          Gives the model a resource with your next question
/clear               Forgets the conversation
/quit                Ends the chat, as Ctrl-D does
Ctrl-C cancels the running call or reply. A line that starts with a space is never a command, and
stays out of the history.";

pub(super) enum Next {
    Read,
    /// A prompt was loaded, so call the model.
    Send,
    Quit,
}

pub(super) async fn run(line: &str, host: &mut Host, output: &Output) -> Result<Next, Failure> {
    let (name, rest) = first_word(line);
    match (name, rest) {
        ("help", "") => output.show(HELP)?,
        ("tools", "") => output.show(&tools(host).await?)?,
        ("prompts", "") => {
            let entry = |prompt: &Prompt| format!("/{}", list::entry(List::Prompts, prompt));
            let text = host.client().prompts().await?.iter().map(entry).collect();
            output.show(&or_none(text, "prompts"))?;
        }
        ("resources", "") => output.show(&resources(host).await?)?,
        ("clear", "") => {
            host.clear();
            terminal::note("The conversation is forgotten.");
        }
        ("quit", "") => return Ok(Next::Quit),
        ("help" | "tools" | "prompts" | "resources" | "clear" | "quit", _) => {
            return Err(Failure::usage(format!("/{name} takes no arguments"), "see /help"));
        }
        ("attach", "") => {
            return Err(Failure::usage("/attach needs a URI", "/resources lists them"));
        }
        ("attach", uri) => {
            host.attach(uri).await?;
            terminal::note(&escape::line(&format!("{uri} goes with your next question.")));
        }
        ("prompt", _) => return load_prompt(rest, host).await,
        _ => return load_prompt(line, host).await,
    }
    Ok(Next::Read)
}

async fn tools(host: &mut Host) -> trunkline::Result<String> {
    let offer = host.offer().await?;
    let offered = offer.specs().iter().filter_map(|spec| offer.tool(&spec.name));
    let mut text = or_none(offered.map(|tool| list::entry(List::Tools, tool)).collect(), "tools");
    for left in offer.left_out() {
        text += &escape::line(&format!("left out: {}: {}", left.tool, left.reason));
        text.push('\n');
    }
    Ok(text)
}

async fn resources(host: &Host) -> trunkline::Result<String> {
    let (resources, templates) =
        (host.client().resources().await?, host.client().templates().await?);
    let resources = resources.iter().map(|it| list::entry(List::Resources, it));
    let templates = templates.iter().map(|it| list::entry(List::Templates, it));
    Ok(or_none(resources.chain(templates).collect(), "resources"))
}

async fn load_prompt(line: &str, host: &mut Host) -> Result<Next, Failure> {
    let (name, rest) = first_word(line);
    let prompts = host.client().prompts().await?;
    let prompt = prompts.iter().find(|prompt| prompt.name() == name).ok_or_else(|| {
        let help =
            "/help lists the commands and /prompts the prompts; to send a slash, put a space first";
        Failure::usage(format!("there is no command or prompt {name:?}"), help)
    })?;
    let words = shlex::split(rest).ok_or_else(|| {
        Failure::usage("a quote isn't closed", "write KEY='two words' or KEY=\"it's\"")
    })?;
    let mut arguments = Object::from_iter(pairs(&words)?);
    for argument in prompt.objects::<Object>("arguments") {
        let key = argument.text("name").unwrap_or_default();
        if argument.is_true("required") && arguments.get(&key).is_none() {
            arguments.insert(key.to_string(), value_of(&key, &argument).await?);
        }
    }
    host.load_prompt(name, arguments).await?;
    Ok(Next::Send)
}

async fn value_of(key: &str, argument: &Object) -> Result<String, Failure> {
    if !terminal::is_interactive() {
        let help = format!("add {}=VALUE", escape::line(key));
        return Err(Failure::usage(format!("the prompt needs the argument {key:?}"), help));
    }
    if let Some(description) = argument.text("description") {
        terminal::note(&format!("  | {}", escape::line(&description)));
    }
    Ok(terminal::read_line(&format!("{key}: ")).await.ok_or_else(interrupted)?)
}

fn first_word(line: &str) -> (&str, &str) {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (word, rest.trim())
}

fn or_none(list: String, kind: &str) -> String {
    if list.is_empty() { format!("There are no {kind}.\n") } else { list }
}
