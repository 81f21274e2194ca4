"""Runs the real Claude Code or Codex against MCP servers, with a scripted model.

    run_agent.py claude|codex --bin PATH --script FILE (--url URL | -- COMMAND...)
    run_agent.py claude|codex --bin PATH --script FILE --home DIR --project DIR

Prints the final answer. Exits 1 unless every call in the script (see scripted_model.py)
succeeded and its result reached the model; a result with isError counts as a failure.

With --home the client has the servers and permissions of its own files there. The results
are then printed as a JSON list, for the caller to judge, and a call may fail.

The client gets only PATH from this environment, a dummy key, and by default a fresh HOME
and working directory, so give COMMAND absolute paths. The caller cuts off the network, as
`cargo xtask interop` does.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from scripted_model import Json, ScriptedModel, tool_results

SERVER = "peer"
PROMPT = "Use the tools of the MCP server, then answer."
CODEX_PREAMBLE = re.compile(r"\AWall time: .*\nOutput:\s*")  # its digits could match --expect


@dataclass(frozen=True)
class Outcome:
    answer: str
    calls_ok: list[bool]  # by the client's own account, one for each tool call


def claude_launch(args: argparse.Namespace, model: str) -> tuple[list[str], dict[str, str]]:
    argv = ["-p", PROMPT, "--output-format", "stream-json", "--verbose", "--tools", ""]
    if not args.home:
        server: Json
        if args.url:
            server = {"type": "http", "url": args.url, "headers": args.headers}
        else:
            server = {"type": "stdio", "command": args.command[0], "args": args.command[1:]}
        argv += ["--mcp-config", json.dumps({"mcpServers": {SERVER: server}})]
        argv += ["--strict-mcp-config", "--allowedTools", f"mcp__{SERVER}"]
    return argv, {
        "ANTHROPIC_BASE_URL": model,
        "ANTHROPIC_API_KEY": "dummy",
        "ENABLE_TOOL_SEARCH": "false",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def claude_outcome(events: list[Json]) -> Outcome:
    answers = [e.get("result", "") for e in events if e.get("type") == "result"]
    contents = [e["message"]["content"] for e in events if e.get("type") == "user"]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    calls = [not b.get("is_error") for b in blocks if b["type"] == "tool_result"]
    return Outcome(answers[-1] if answers else "", calls)


def codex_launch(args: argparse.Namespace, model: str) -> tuple[list[str], dict[str, str]]:
    server: Json = {"default_tools_approval_mode": "approve", "required": True}
    if args.home:
        server = {}
    elif args.url:
        server["url"] = args.url
        server |= {f"http_headers.{name}": value for name, value in args.headers.items()}
    else:
        server |= {"command": args.command[0], "args": args.command[1:]}
    settings = {
        "analytics.enabled": False,  # otherwise each offline run takes five seconds longer
        "model": "scripted",
        "model_provider": "scripted",
        "model_providers.scripted.name": "scripted",
        "model_providers.scripted.base_url": f"{model}/v1",
        "model_providers.scripted.wire_api": "responses",
        "model_providers.scripted.env_key": "SCRIPTED_KEY",
    } | {f"mcp_servers.{SERVER}.{key}": value for key, value in server.items()}
    argv = ["exec", PROMPT, "--json", "--skip-git-repo-check"]
    for key, value in settings.items():
        # JSON strings, booleans and lists of strings are also TOML.
        argv += ["-c", f"{key}={json.dumps(value, ensure_ascii=False)}"]
    return argv, {"SCRIPTED_KEY": "dummy"}


def codex_outcome(events: list[Json]) -> Outcome:
    items = [e["item"] for e in events if e.get("type") == "item.completed"]
    answers = [i["text"] for i in items if i["type"] == "agent_message"]
    calls = [i["status"] == "completed" for i in items if i["type"] == "mcp_tool_call"]
    return Outcome(answers[-1] if answers else "", calls)


CLIENTS = {"claude": (claude_launch, claude_outcome), "codex": (codex_launch, codex_outcome)}


def run(
    argv: list[str], env: dict[str, str], args: argparse.Namespace
) -> tuple[int | None, str, str]:
    """The exit status (None after a timeout), stdout and stderr of an isolated run."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        home, work, out, err = (Path(root, name) for name in ("home", "work", "out", "err"))
        home.mkdir()
        work.mkdir()
        # Files, not pipes: a server that outlives the client would hold a pipe open.
        with out.open("wb") as stdout, err.open("wb") as stderr:
            client = subprocess.Popen(
                argv,
                env={"PATH": os.environ["PATH"], "HOME": str(args.home or home)} | env,
                cwd=args.project or work,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        status = None
        try:
            status = client.wait(args.timeout)
        except subprocess.TimeoutExpired:
            client.terminate()  # lets the client end its server
            with contextlib.suppress(subprocess.TimeoutExpired):
                client.wait(5)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(client.pid, signal.SIGKILL)
            client.wait()
        return status, out.read_text("utf-8", "replace"), err.read_text("utf-8", "replace")


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("client", choices=CLIENTS)
    add("--bin", required=True, help="path of the client program")
    add("--script", type=Path, required=True, help="JSON list of model turns")
    add("--url", help="Streamable HTTP endpoint; for stdio, end with -- COMMAND...")
    add("--header", action="append", default=[], metavar="'NAME: VALUE'", help="with --url")
    add("--home", type=Path, help="a home that has the client's own configuration")
    add("--project", type=Path, help="the working directory")
    add("--expect", metavar="TEXT", help="text that the last tool result must contain")
    add("--client-arg", action="append", default=[], metavar="ARG", help="for the client")
    add("--log", type=Path, help="append each model request as one JSON line")
    add("--timeout", type=float, default=120, help="seconds (default: %(default)s)")
    own = sys.argv[1:]
    split = own.index("--") if "--" in own else len(own)
    args = parser.parse_args(own[:split])
    args.command = own[split + 1 :]
    args.headers = {k: v.strip() for k, _, v in (h.partition(":") for h in args.header)}
    if sum(map(bool, (args.url, args.command, args.home))) != 1:
        parser.error("give one of --url URL, -- COMMAND... and --home DIR")
    # No search of PATH: that could pick up the developer's own installation.
    args.bin = os.path.abspath(args.bin)
    if not shutil.which(args.bin):
        parser.error(f"not an executable file: {args.bin}")
    return args


def main() -> int:
    args = parse_args()
    script = json.loads(args.script.read_bytes())
    wanted = sum("call" in turn for turn in script)
    launch, read_outcome = CLIENTS[args.client]
    with ScriptedModel(script, log=args.log) as model:
        argv, env = launch(args, model.url)
        status, stdout, stderr = run([args.bin, *argv, *args.client_arg], env, args)
    events = [json.loads(line) for line in stdout.split("\n")[:-1] if line.startswith("{")]
    outcome = read_outcome(events)
    results = max(map(tool_results, model.requests), key=len, default=[])
    results = [CODEX_PREAMBLE.sub("", result) for result in results]
    print(json.dumps(results) if args.home else outcome.answer, flush=True)

    if status is None:
        problem = f"no answer within {args.timeout:g} s"
    elif status != 0:
        problem = f"the client exited with status {status}"
    elif not wanted:
        problem = "the script calls no tool"
    elif len(results) < wanted:
        problem = f"{len(results)} of {wanted} tool results reached the model"
    elif sum(outcome.calls_ok) < wanted and not args.home:
        problem = f"{sum(outcome.calls_ok)} of {wanted} tool calls succeeded"
    elif args.expect and args.expect not in results[-1]:
        problem = f"the last tool result lacks {args.expect!r}"
    else:
        return 0
    print(f"{stdout}{stderr}FAILED: {problem}", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
