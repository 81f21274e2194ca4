// All of the web that a public server gets to see: one page, and an API that refuses every key.
// As a proxy it connects to nothing.
//
//     node site.ts PORT

import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const PAGE = `<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Cables</title><link rel="icon" href="data:,">
<main>
  <h1>Zürich → 東京</h1>
  <p>The first cable was laid in 1858, and it worked for three weeks.</p>
  <label>Name <input id="name"></label>
  <button onclick="document.querySelector('h1').textContent = 'Hello, ' + document.querySelector('input').value">Greet</button>
</main>`;

const site = createServer(async (request, response) => {
  response.sendDate = false; // some servers quote the headers
  if (request.url === "/page") {
    response.writeHead(200, { "content-type": "text/html; charset=utf-8" }).end(PAGE);
  } else if (request.url === "/robots.txt") {
    response.writeHead(404).end();
  } else {
    // Quoting the request lets a check see what the server made of a call.
    const refusal = `No such key for ${request.method} ${request.url} ${await text(request)}`;
    response.writeHead(401, { "content-type": "application/json" });
    response.end(JSON.stringify({ error: refusal, message: refusal, detail: refusal }));
  }
});
site.on("connect", (_request, socket) => {
  socket.on("error", () => socket.destroy());
  socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
});
site.listen(Number(process.argv[2]), "127.0.0.1");
