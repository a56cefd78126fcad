const assert = require("node:assert/strict");
const { setTimeout } = require("node:timers/promises");

// Without a code where the SDK does not pass it on.
const refused = (promise, status, code) =>
  assert.rejects(promise, (error) => {
    assert.deepEqual([error.statusCode, code && error.error?.code], [status, code], error.stack);
    return true;
  });

async function collect(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

// For states that announce themselves by no event. The Python side bounds the wait.
async function eventually(read, isReady) {
  for (;;) {
    const value = await read();
    if (isReady(value)) return value;
    await setTimeout(10);
  }
}

// The SDK does not export the class of an isolated session's handle, and makes one only from a
// daemon's answer. So that one answer is made up; the handle's own calls go to the daemon.
async function earlierSession({ isolation }) {
  isolation.jsonRequest = async () => ({});
  const session = await isolation.attach("00000000-0000-0000-0000-000000000001");
  delete isolation.jsonRequest;
  return session;
}

module.exports = { collect, earlierSession, eventually, refused };
