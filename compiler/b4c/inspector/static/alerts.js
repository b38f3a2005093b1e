// What every page must say at its top: the server refused the key, or the saved code did not start.

import { api, poll } from "./api.js";
import { byId, fill, h, notice } from "./dom.js";

let seen = "";

function drawFailure({ reason, serves_old_code }) {
  const title = serves_old_code ? "The app failed to start, so the old code is still running" : "The app failed to start";
  return notice("bad", title, h("pre", { tabindex: 0 }, reason), "It starts again when you save.");
}

async function refresh() {
  const alerts = await api("/alerts").catch(() => ({})); // each page reports an inspector that has stopped
  if (JSON.stringify(alerts) === seen) return;
  seen = JSON.stringify(alerts);
  const { start_failure, refusal } = alerts;
  const parts = [start_failure && drawFailure(start_failure), refusal && notice("bad", refusal.title, refusal.advice)];
  fill(byId("alerts"), parts).hidden = !parts.some(Boolean);
}

poll(refresh);
