// node ws.cjs client URL: the `ws` package against an attachment to `cat`, with control=true.
// node ws.cjs server: the same against a client that echoes. It prints its port.
const assert = require("node:assert/strict");
const { once } = require("node:events");
const { WebSocket, WebSocketServer } = require("ws");

const large = Buffer.alloc(3 << 20, "0123456789abcdé");

async function converse(socket) {
  const expected = Buffer.concat([Buffer.from("one two"), large]);
  const parts = [];
  let length = 0;
  const echoed = new Promise((resolve) =>
    socket.on("message", (data, binary) => {
      if (binary && parts.push(data) && (length += data.length) >= expected.length) resolve();
    }),
  );
  const ponged = once(socket, "pong");
  socket.send("one ", { binary: true, fin: false });
  socket.ping("between");
  socket.send("two", { binary: true });
  assert.equal(String((await ponged)[0]), "between");
  socket.send(large);
  await echoed;
  assert.ok(Buffer.concat(parts).equals(expected));
}

async function client(url) {
  const socket = new WebSocket(url, ["execd"]);
  const events = [];
  socket.on("message", (data, binary) => binary || events.push(JSON.parse(data)));
  await once(socket, "open");
  await converse(socket);
  socket.send(JSON.stringify({ type: "eof" }));
  assert.equal((await once(socket, "close"))[0], 1000);
  assert.deepEqual(events.map((event) => event.type), ["attached", "exit"]);
}

async function server() {
  const listener = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  await once(listener, "listening");
  console.log(listener.address().port);
  const [socket] = await once(listener, "connection");
  await converse(socket);
  socket.close(4002);
  assert.equal((await once(socket, "close"))[0], 4002);
  listener.close();
}

({ client, server })[process.argv[2]](process.argv[3]);
