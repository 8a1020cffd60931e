// Runs the WebAssembly program that it is given, and exits as that does.
import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";

const wasi = new WASI({ version: "preview1", args: process.argv.slice(2) });
const code = readFileSync(process.argv[2]);
const { instance } = await WebAssembly.instantiate(code, wasi.getImportObject());
process.exitCode = wasi.start(instance);
