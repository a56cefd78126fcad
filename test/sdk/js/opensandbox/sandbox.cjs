const assert = require("node:assert/strict");
const { Sandbox } = require("@alibaba-group/opensandbox");

module.exports = {
  async eachWayToASandboxFindsTheDaemon(sandbox, connectionConfig) {
    const options = { sandboxId: sandbox.id, connectionConfig };
    for (const other of [
      await Sandbox.create({ image: "any", connectionConfig }),
      await Sandbox.connect(options),
      await Sandbox.resume(options),
    ]) {
      assert.equal((await other.commands.run("pwd")).logs.stdout[0].text, `${process.cwd()}\n`);
      await other.close();
    }
    // This one shares the connections of the original, so it stays open.
    assert.equal(await (await sandbox.resume()).isHealthy(), true);
  },

  async healthAndMetrics(sandbox) {
    await sandbox.waitUntilReady({ readyTimeoutSeconds: 60, pollingIntervalMillis: 10 });
    assert.equal(await sandbox.health.ping(), true);
    const before = Date.now();
    for (const found of [await sandbox.getMetrics(), await sandbox.metrics.getMetrics()]) {
      assert.ok(found.cpuCount > 0 && found.cpuUsedPercentage >= 0 && found.cpuUsedPercentage <= 100);
      assert.ok(found.memoryUsedMiB > 0 && found.memoryUsedMiB <= found.memoryTotalMiB);
      assert.ok(found.timestamp > before - 1000 && found.timestamp < Date.now() + 1000);
    }
  },

  async anEndpointLeadsThroughTheProxy(sandbox, { domain }) {
    const port = Number(domain.split(":")[1]);
    const path = "/echo/a%2Fb?c=d+e";
    const { headers } = await sandbox.getEndpoint(port);
    const signed = await sandbox.getSignedEndpoint(port, 2 ** 32);
    for (const base of [await sandbox.getEndpointUrl(port), `http://${signed.endpoint}`]) {
      const reply = await fetch(base + path, { method: "POST", headers, body: "名" });
      assert.deepEqual(await reply.json(), { path, body: "名", token: null });
    }
  },

  async theEgressSidecarIsReachedThroughTheProxy(sandbox) {
    const rules = ["a.test", "b.test"].map((target) => ({ action: "allow", target }));
    await sandbox.patchEgressRules(rules);
    await sandbox.deleteEgressRules(["a.test"]);
    assert.deepEqual((await sandbox.getEgressPolicy()).egress, [rules[1]]);
  },
};
