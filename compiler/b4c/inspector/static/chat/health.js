// What stands between the person and a working run, and what to do about it.
import { code, h, notice } from "../dom.js";
import { count } from "../text.js";

export function problems(app) {
  const found = [];
  if (app.error_count) {
    const title = `The app has ${count(app.error_count, "error")}`;
    found.push(notice("bad", title, h("a", { href: "/routes" }, "See the diagnostics"), ". This page follows when you save a fix."));
  } else if (!app.running && app.attached) {
    found.push(notice("bad", "The server does not answer", "Start it at ", code(app.server), ", or check ", code("--url"), "."));
  } else if (!app.running) {
    found.push(notice("warn", "The app is not running yet", "If this lasts, the terminal says why it cannot start."));
  }
  for (const { provider, variable } of app.missing_keys) {
    found.push(notice("warn", `No API key for ${provider}`, "Add ", code(`${variable}=...`), " to the app's ", code(".env"), ", or export it and start again."));
  }
  return found;
}
