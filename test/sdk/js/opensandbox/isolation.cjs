// The SDK must understand that there are no isolated sessions.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { collect, earlierSession, refused } = require("./support.cjs");

const CODE = "SERVICE_UNAVAILABLE";
// Most of these methods throw a plain Error that quotes the reply.
const unavailable = (promise) => assert.rejects(promise, new RegExp(`503 .*${CODE}`));

module.exports = {
  async noSessionCanBeHad({ isolation }) {
    const found = await isolation.capabilities();
    assert.deepEqual([found.available, found.commit_supported, found.diff_supported], [false, false, false]);
    const request = { workspace: { path: process.cwd() } };
    await unavailable(isolation.create(request));
    await unavailable(isolation.attach("any"));
    await unavailable(isolation.list());
    await unavailable(isolation.runOnce("touch made", process.cwd()));
    await unavailable(isolation.withSession(request, assert.fail));
    assert.ok(!fs.existsSync("made"));
  },

  async aHandleFromAnEarlierDaemonDoesNothing(sandbox) {
    const session = await earlierSession(sandbox);
    await refused(session.run("touch made"), 503, CODE);
    await unavailable(session.get());
    await unavailable(session.delete());

    const path = "kept";
    const edits = [{ path, oldContent: "x", newContent: "y" }];
    fs.writeFileSync(path, "x");
    for (const [method, argument] of Object.entries({
      getFileInfo: [path],
      search: { path: "." },
      listDirectory: { path: "." },
      createDirectories: [{ path: "made" }],
      deleteDirectories: [path],
      deleteFiles: [path],
      moveFiles: [{ src: path, dest: "made" }],
      setPermissions: [{ path, mode: 600 }],
      replaceContents: edits,
      replaceContentsDetailed: edits,
    })) {
      await refused(session.files[method](argument), 503, CODE);
    }
    await refused(session.files.writeFiles([{ path: "made", data: "x" }]), 503);
    await refused(session.files.readFile(path), 503);
    await refused(session.files.readBytes(path), 503);
    await refused(collect(session.files.readBytesStream(path)), 503);
    assert.deepEqual([fs.readFileSync(path, "utf8"), fs.existsSync("made")], ["x", false]);
  },
};
