const assert = require("node:assert/strict");
const { collect, eventually, refused } = require("./support.cjs");

const texts = (messages) => messages.map((message) => message.text);
const output = (run) => texts(run.logs.stdout).join("");
const withoutPings = (events) => events.filter((event) => event.type !== "ping");

module.exports = {
  async output({ commands }) {
    const run = await commands.run("echo a; echo; printf '名\\r\\n\u2028 \\377'; echo err >&2");
    assert.deepEqual(texts(run.logs.stdout), ["a\n", "\n", "名\r", "\n", "\u2028 \ufffd"]);
    assert.deepEqual([texts(run.logs.stderr), run.exitCode], [["err\n"], 0]);

    const events = withoutPings(await collect(commands.runStream("echo a")));
    assert.deepEqual(events.map((event) => event.type), ["init", "stdout", "execution_complete"]);
    assert.ok(events.every((event) => Number.isInteger(event.timestamp)));
  },

  async options({ commands }) {
    const options = { workingDirectory: "/usr", envs: { A: "$b" } };
    assert.equal(output(await commands.run("echo $PWD $A", options)), "/usr $b\n");
    await refused(commands.run("true", { workingDirectory: "/no/such" }), 400, "INVALID_REQUEST_BODY");
  },

  async endings({ commands }) {
    const failed = await commands.run("exit 3");
    assert.deepEqual([failed.exitCode, failed.error.name], [3, "CommandExecError"]);
    assert.equal((await commands.getCommandStatus(failed.id)).exitCode, 3);
    const late = await commands.run("sleep 999", { timeoutSeconds: 0.02 });
    assert.deepEqual([late.exitCode, late.error.name], [-1, "CommandTimeout"]);
  },

  async handlersActWhileItRuns({ commands }) {
    let id;
    const handlers = { onInit: (init) => (id = init.id), onStdout: () => commands.interrupt(id) };
    const run = await commands.run("echo up; exec sleep 999", {}, handlers);
    assert.deepEqual([run.id, output(run), run.exitCode], [id, "up\n", -1]);
  },

  async background({ commands }) {
    const command = "echo 名; exec sleep 999";
    const { id, exitCode } = await commands.run(command, { background: true });
    assert.equal(exitCode, undefined);
    const logs = await eventually(() => commands.getBackgroundCommandLogs(id), (got) => got.content);
    assert.deepEqual(logs, { content: "名\n", cursor: 4 });
    assert.deepEqual(await commands.getBackgroundCommandLogs(id, 4), { content: "", cursor: 4 });
    const during = await commands.getCommandStatus(id);
    assert.deepEqual([during.content, during.running, during.finishedAt], [command, true, null]);

    await commands.interrupt(id);
    const after = await commands.getCommandStatus(id);
    assert.deepEqual([after.running, after.exitCode], [false, -1]);
    assert.ok(after.finishedAt >= after.startedAt);
    await refused(commands.interrupt(id), 500, "RUNTIME_ERROR");
    await refused(commands.getCommandStatus("unknown"), 404, "INVALID_REQUEST_BODY");
    await refused(commands.getBackgroundCommandLogs("unknown"), 400, "INVALID_REQUEST_BODY");
  },

  async sessions({ commands }) {
    const id = await commands.createSession({ workingDirectory: "session" });
    const first = await commands.runInSession(id, "pwd >&2; export A=1; cd /usr; exit 7");
    assert.deepEqual([output(first), first.exitCode], [`${process.cwd()}/session\n`, 7]);
    const events = withoutPings(await collect(commands.runInSessionStream(id, "echo $A $PWD")));
    assert.deepEqual(texts(events), [id, "1 /usr\n", undefined]);
    assert.equal(output(await commands.runInSession(id, "pwd", { workingDirectory: "/etc" })), "/etc\n");
    const late = await commands.runInSession(id, "sleep 999", { timeoutSeconds: 0.02 });
    assert.deepEqual([late.exitCode, late.error.name], [null, "RuntimeError"]);

    const other = await commands.createSession();
    assert.equal(output(await commands.runInSession(other, "echo $A$PWD")), `${process.cwd()}\n`);
    await commands.deleteSession(id);
    await refused(commands.runInSession(id, "true"), 404, "CONTEXT_NOT_FOUND");
    await refused(commands.deleteSession(id), 404, "CONTEXT_NOT_FOUND");
  },
};
