// node terminal.cjs CHROMIUM PAGE DAEMON TOKEN: a person at docs/terminal.html.
const { chromium } = require("playwright-core");

const [executablePath, url, daemon, token] = process.argv.slice(2);

(async () => {
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(60000);
    const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
    const row = ".xterm-rows > div";
    await page.goto(url);
    await page.getByLabel("Daemon").fill(daemon);
    await page.getByLabel("Token").fill("wrong");
    await page.getByRole("button").click();
    await see("output", "wrong token");
    await page.getByLabel("Token").fill(token);
    await page.getByRole("button").click();
    await see("output", "attached");

    await page.keyboard.type("echo $((6 * 7)) é\n");
    await see(row, /^42\sé\s*$/);
    await page.keyboard.type(`sh -c 'trap "echo re\\\\sized" WINCH; echo u\\p; while :; do sleep .1; done'\n`);
    await see(row, /^up\s*$/);
    await page.setViewportSize({ width: 700, height: 500 });
    await see(row, /^resized\s*$/);
    await page.keyboard.press("Control+c");
    await see(row, /\^C/);
    await page.keyboard.type("exit\n");
    await see("output", "exited");
  } finally {
    await browser.close();
  }
})();
