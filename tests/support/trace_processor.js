// Runs the web worker of Perfetto's viewer under Node, with its RPC port on standard input and output.
// Usage: node trace_processor.js DIRECTORY, where DIRECTORY has engine_bundle.js and the .wasm files.
const fs = require("fs");
const path = require("path");

const directory = process.argv[2];

class FileRequest {
  open(_method, url) {
    this.path = path.join(directory, path.basename(url));
  }

  send() {
    this.response = new Uint8Array(fs.readFileSync(this.path)).buffer;
    this.status = 200;
  }
}

const worker = { location: { href: "http://127.0.0.1/engine_bundle.js" } };
const globals = {
  self: worker,
  location: worker.location,
  WorkerGlobalScope: class {},
  importScripts() {},
  XMLHttpRequest: FileRequest,
  console: new console.Console(process.stderr),
  process: undefined, // or the bundle takes itself to be a Node module
};
const source = fs.readFileSync(path.join(directory, "engine_bundle.js"), "utf8");
new Function(...Object.keys(globals), source)(...Object.values(globals));

const port = { postMessage: (data) => process.stdout.write(data) };
worker.onmessage({ data: port });
process.stdin.on("data", (data) => port.onmessage({ data: new Uint8Array(data) }));
