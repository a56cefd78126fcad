// Finds the SDK's public methods that no check has called, so that a new one cannot go unseen.
const assert = require("node:assert/strict");
const { earlierSession } = require("./support.cjs");

// They talk only to the lifecycle server, to the egress sidecar, or to nothing.
const OTHER_SERVICES = ["connectionConfig", "credentialVault", "sandboxes"];
const OTHER_METHODS = ["close", "getInfo", "kill", "patchMetadata", "pause", "renew"];
// TypeScript's `private` leaves no trace at run time.
const PRIVATE = `buildRunInSessionStreamSpec buildRunStreamSpec consumeExecutionStream downloadStream
  jsonRequest mapApiFileInfo parseIsoDate streamExecution uploadFile`.split(/\s+/);

const waiting = new Set();

function watch(label, holder, others = []) {
  for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(holder))) {
    const hidden = name === "constructor" || name.startsWith("_") || PRIVATE.includes(name);
    if (typeof value !== "function" || hidden || others.includes(name)) continue;
    waiting.add(`${label}.${name}`);
    holder[name] = function (...args) {
      waiting.delete(`${label}.${name}`);
      return value.apply(this, args);
    };
  }
}

async function watchCalls(sandbox) {
  const session = await earlierSession(sandbox);
  const services = { ...sandbox, session, "session.files": session.files };
  for (const [name, service] of Object.entries(services)) {
    if (typeof service === "object" && !OTHER_SERVICES.includes(name)) {
      watch(name, Object.getPrototypeOf(service));
    }
  }
  watch("Sandbox", sandbox.constructor);
  watch("sandbox", Object.getPrototypeOf(sandbox), OTHER_METHODS);
  assert.ok(waiting.has("commands.run") && waiting.has("session.files.readFile"));
}

module.exports = { unexercised: () => [...waiting], watchCalls };
