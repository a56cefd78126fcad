const assert = require("node:assert/strict");
const fs = require("node:fs");

module.exports = {
  async aCommandAsAnotherUser({ commands }) {
    const run = await commands.run("echo $(id -u) $(id -G)", { uid: 1234, gid: 77, workingDirectory: "/" });
    assert.equal(run.logs.stdout[0].text, "1234 77\n");
  },

  async owners({ files }) {
    await files.createDirectories([{ path: "a", owner: "daemon" }]);
    await files.writeFiles([{ path: "a/f", data: "x", owner: "daemon", group: "daemon" }]);
    await files.setPermissions([{ path: "a/f", mode: 600, owner: "root" }]);
    const { a, "a/f": file } = await files.getFileInfo(["a", "a/f"]);
    assert.deepEqual([a.owner, file.owner, file.group], ["daemon", "root", "daemon"]);
    assert.deepEqual([fs.statSync("a").uid > 0, fs.statSync("a/f").uid], [true, 0]);
  },
};
