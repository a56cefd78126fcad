// node files.mjs DOMAIN FOLDER: the file routes through the official JavaScript SDK.
import assert from "node:assert/strict";
import { Sandbox } from "@alibaba-group/opensandbox";

const [domain, folder] = process.argv.slice(2);
const connectionConfig = { domain, apiKey: "unused" };
const sandbox = await Sandbox.create({ image: "any", connectionConfig });
const { files } = sandbox;

const bytes = Uint8Array.from({ length: 256 }, (_, index) => index);
async function* stream() {
  for (let part = 0; part < 4096; part++) yield bytes;
}
const odd = `${folder}/a/ü "名"; name="metadata".txt`;

await files.writeFiles([
  { path: odd, data: "one\r\ntwo\n", mode: 640 },
  { path: `${folder}/bytes`, data: bytes },
  { path: `${folder}/blob`, data: new Blob([]) },
  { path: `${folder}/stream"; name="x`, data: stream() },
]);
assert.deepEqual(await files.readBytes(`${folder}/bytes`), bytes);
assert.equal(await files.readFile(odd, { offset: 1, limit: 2 }), "one\ntwo");
assert.equal(await files.readFile(odd, { range: "bytes=5-7" }), "two");
const info = (await files.getFileInfo([odd]))[odd];
assert.deepEqual([info.mode, info.size, info.modifiedAt instanceof Date], [640, 9, true]);

const edit = { path: odd, oldContent: "o", newContent: "0" };
assert.deepEqual(await files.replaceContentsDetailed([edit]), [{ path: odd, replacedCount: 2 }]);
await files.moveFiles([{ src: `${folder}/stream"; name="x`, dest: `${folder}/stream` }]);
await files.createDirectories([{ path: `${folder}/made`, mode: 700 }]);
const found = await files.search({ path: folder, pattern: "*.txt" });
assert.deepEqual(found.map((entry) => entry.path), [odd]);
assert.equal((await files.listDirectory({ path: folder })).length, 5);
await files.deleteDirectories([`${folder}/a`, `${folder}/made`]);
await files.deleteFiles([`${folder}/bytes`]);
await assert.rejects(files.readFile(odd), (error) => error.statusCode === 404);
await sandbox.close();
