const assert = require("node:assert/strict");
const fs = require("node:fs");
const { collect, refused } = require("./support.cjs");

const bytes = Uint8Array.from({ length: 256 }, (_, index) => index);
const large = Buffer.alloc(1 << 20, bytes);
const mode = (path) => (fs.statSync(path).mode & 0o7777).toString(8);

async function* pieces(count = 1) {
  for (let at = 0; at < count * large.length; at += 4096) yield large.subarray(0, 4096);
}

module.exports = {
  async writing({ files }) {
    const cases = [
      ['ü "名"; name="metadata"', "one\r\n", "one\r\n"],
      ["bytes", bytes, bytes],
      ["buffer", bytes.buffer, bytes],
      ["blob", new Blob([]), ""],
      ["readable", new Blob([large]).stream(), large],
      // A stream's name goes into its part's header unescaped.
      ['stream"; name="x', pieces(), large],
      ["line\nbreak\\", pieces(), large],
    ];
    await files.writeFiles(cases.map(([name, data]) => ({ path: `new/${name}`, data, mode: 640 })));
    for (const [name, , expected] of cases) {
      assert.ok(fs.readFileSync(`new/${name}`).equals(Buffer.from(expected)), name);
      assert.equal(mode(`new/${name}`), "640");
    }
    // Unlike Python's, this SDK sends no mode unless it is given one.
    await files.writeFiles([{ path: "new/bytes" }]);
    assert.deepEqual([fs.statSync("new/bytes").size, mode("new/bytes")], [0, "640"]);

    // The answer is ready long before the body has been sent.
    await refused(files.writeFiles([{ path: "new/blob/below", data: Buffer.alloc(8 << 20) }]), 500);
    await refused(files.writeFiles([{ path: "new/blob/below", data: pieces(2) }]), 500);
  },

  async reading({ files }) {
    const path = "a+b &c=%41#?名";
    fs.writeFileSync(path, "one\r\ntwo\n");
    fs.writeFileSync("large", large);
    assert.equal(await files.readFile(path), "one\r\ntwo\n");
    assert.equal(await files.readFile(path, { offset: 1, limit: 2 }), "one\ntwo");
    assert.equal(await files.readFile(path, { range: "bytes=5-7" }), "two");
    assert.deepEqual(await files.readBytes("large", { range: "bytes=-256" }), bytes);
    assert.ok(Buffer.concat(await collect(files.readBytesStream("large"))).equals(large));
    await refused(files.readFile("gone"), 404);
    await refused(collect(files.readBytesStream(path, { range: "bytes=9-" })), 416);
  },

  async describing({ files }) {
    fs.mkdirSync("top/a", { recursive: true });
    fs.writeFileSync("top/a/f +.c", "12345", { mode: 0o600 });
    fs.symlinkSync("a", "top/link");
    const top = `${process.cwd()}/top/`;
    const { "top/a/f +.c": info, "top/link": link } = await files.getFileInfo(["top/a/f +.c", "top/link"]);
    assert.deepEqual([info.path, info.type, info.mode, info.size], [`${top}a/f +.c`, "file", 600, 5]);
    assert.ok(Math.abs(info.modifiedAt - fs.statSync(info.path).mtime) <= 2);
    assert.equal(link.type, "symlink");

    const names = async (entries) => (await entries).map((entry) => entry.path.slice(top.length));
    assert.deepEqual(await names(files.listDirectory({ path: "top" })), ["a", "link"]);
    assert.deepEqual(await names(files.listDirectory({ path: "top", depth: 2 })), ["a", "a/f +.c", "link"]);
    assert.deepEqual(await names(files.search({ path: "top" })), ["a/f +.c", "link"]);
    assert.deepEqual(await names(files.search({ path: "top", pattern: "*.{c,h}" })), ["a/f +.c"]);
    await refused(files.getFileInfo(["gone"]), 404, "FILE_NOT_FOUND");
    await refused(files.listDirectory({ path: "gone" }), 404, "FILE_NOT_FOUND");
  },

  async changing({ files }) {
    await files.createDirectories([{ path: "work/a", mode: 700 }, { path: "work/b" }]);
    assert.deepEqual([mode("work/a"), mode("work/b")], ["700", "755"]);
    const path = "work/a/f";
    fs.writeFileSync(path, "x.x");
    await files.setPermissions([{ path, mode: 604 }]);
    await files.replaceContents([{ path, oldContent: ".", newContent: "" }]);
    const edit = { path, oldContent: "x", newContent: "名" };
    assert.deepEqual(await files.replaceContentsDetailed([edit]), [{ path, replacedCount: 2 }]);
    await files.moveFiles([{ src: path, dest: "work/c/g" }]);
    assert.deepEqual([fs.readFileSync("work/c/g", "utf8"), mode("work/c/g")], ["名名", "604"]);
    await refused(files.moveFiles([{ src: path, dest: "work/h" }]), 404, "FILE_NOT_FOUND");
    await refused(files.deleteFiles(["work"]), 500, "RUNTIME_ERROR");

    await files.deleteFiles(["gone", "work/c/g"]);
    await files.deleteDirectories(["work/a", "work/b"]);
    assert.deepEqual(fs.readdirSync("work", { recursive: true }), ["c"]);
  },

  async emptyBatches({ files }) {
    const before = fs.readdirSync(".");
    assert.deepEqual(await files.getFileInfo([]), {});
    assert.deepEqual(await files.replaceContentsDetailed([]), []);
    for (const method of ["createDirectories", "setPermissions", "moveFiles", "deleteFiles", "deleteDirectories"]) {
      await files[method]([]);
    }
    assert.deepEqual(fs.readdirSync("."), before);
  },
};
