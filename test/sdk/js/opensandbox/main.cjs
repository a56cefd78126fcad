// node main.cjs DOMAIN [identity], in the daemon's directory: the official JavaScript SDK.
// With `identity`, it runs the checks that need root instead of the others.
const assert = require("node:assert/strict");
const { Sandbox } = require("@alibaba-group/opensandbox");
const { unexercised, watchCalls } = require("./inventory.cjs");

const [domain, only] = process.argv.slice(2);
const connectionConfig = { domain, apiKey: "unused", requestTimeoutSeconds: 60 };
const groups = only ? [only] : ["commands", "files", "sandbox", "isolation"];

(async () => {
  const sandbox = await Sandbox.create({ image: "any", connectionConfig });
  await watchCalls(sandbox);
  for (const group of groups) {
    for (const [name, check] of Object.entries(require(`./${group}.cjs`))) {
      console.log(`${group}: ${name}`);
      await check(sandbox, connectionConfig);
    }
  }
  if (!only) assert.deepEqual(unexercised(), []);
  await sandbox.close();
  console.log("done");
})();
