// Uses the page that gate-page.sh made, as a reader would.
"use strict";
const { deepStrictEqual: same } = require("assert");
const { pathToFileURL } = require("url");
const puppeteer = require("puppeteer-core");

async function use(page) {
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => errors.push(message.text()));
  await page.setViewport({ width: 360, height: 700 });
  await page.goto(pathToFileURL(process.argv[2]).href);
  const visible = (selector) =>
    page.$$eval(selector, (all) => all.filter((it) => it.checkVisibility()).map((it) => it.textContent));
  const shows = async (files, rows) => same([await visible(".path"), await visible(".item summary span")], [files, rows]);

  await shows(["src/weak.rs", "src/lib.rs", "src/clean.rs"], []);
  await page.click("[name=failing]");
  await shows(["src/weak.rs", "src/lib.rs"], []);
  await page.click("[name=failing]");
  await page.select("[name=state]", "never reached");
  await shows(["src/lib.rs"], ["replace answer -> u32 with 0", "replace answer -> u32 with 1"]);
  await page.select("[name=state]", "caught");
  await page.select("[name=kind]", "BinaryOperator");
  await shows(["src/lib.rs"], ["replace * with + in double", "replace * with / in double"]);
  await page.select("[name=state]", "");
  await page.type("[name=text]", "WEAK *\n");
  await shows(["src/weak.rs"], ["replace + with * in sum"]);
  same(await page.$eval("output", (it) => it.value), "1 finding; 1 of 3 files");

  same(await visible(".source .text"), []);
  await page.click(".file:not([hidden]) .item:not([hidden]) a");
  same(await visible(":target .text"), ["pub fn sum(x: u32) -> u32 { x + x }"]);
  same(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), true);
  same([await page.title(), await page.$("img"), errors], ["ginproof: FAIL", null, []]);

  await page.setJavaScriptEnabled(false);
  await page.goto("about:blank");
  await page.goto(pathToFileURL(process.argv[2]).href);
  await page.click(".path");
  same((await visible(".item")).length, 4);
  same(await visible("form"), []);
}

// Over a pipe the browser opens no port. Its sandbox refuses to start as root.
const args = ["--no-sandbox", "--disable-gpu"];
puppeteer.launch({ executablePath: "/usr/bin/chromium", pipe: true, args }).then(async (browser) => {
  await use(await browser.newPage()).finally(() => browser.close());
});
