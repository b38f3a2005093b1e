// "Save as test": shows the scenario, and has the inspector write it and try it.
import { api } from "../api.js";
import { code, fill, h, notice } from "../dom.js";

export function saveAsTest(runId) {
  const path = `/runs/${encodeURIComponent(runId)}/test`;
  const preview = h("div", { class: "stack" }, "Reading the run…");
  const outcome = h("div");
  const realTools = h("input", { type: "checkbox", onchange: show });
  const toolNames = h("span");
  const choice = h("label", { hidden: true }, realTools, " Run the real tools, now and at each test: ", toolNames);
  const save = h("button", { type: "button", class: "primary", disabled: true, onclick: write }, "Save");
  const close = h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Close");
  const dialog = h("dialog", { class: "saving", "aria-label": "Save as test", onclose: () => dialog.remove() });
  fill(dialog, h("div", { class: "stack" }, h("h2", {}, "Save as test"), preview, choice, outcome, h("div", { class: "row end" }, close, save)));
  document.body.append(dialog);
  dialog.showModal();
  show();

  async function show() {
    const asked = realTools.checked;
    save.disabled = true;
    try {
      const draft = await api(`${path}?real_tools=${asked}`);
      if (asked !== realTools.checked) return;
      fill(
        preview,
        h("div", {}, "This is written to ", code(draft.file), ", and kept only if it passes. Read it for personal data before you commit it."),
        h("pre", { tabindex: 0, "aria-label": "The test" }, draft.source),
        draft.notes.map((note) => h("div", { class: "muted" }, note)),
      );
      fill(toolNames, draft.tools.map((name, at) => [at > 0 && ", ", code(name)]));
      choice.hidden = draft.tools.length === 0;
      fill(outcome);
      save.disabled = draft.lacks_consent;
    } catch (error) {
      fill(preview);
      fill(outcome, notice("warn", "This run cannot be saved as a test", error.message));
    }
  }

  async function write() {
    close.focus();
    save.disabled = realTools.disabled = true;
    fill(outcome, notice("", "Trying the test…"));
    try {
      const { file, command } = await api(`${path}?real_tools=${realTools.checked}`, { method: "POST" });
      fill(outcome, notice("good", "Saved, and it passes", code(file), h("pre", {}, command)));
    } catch (error) {
      const [why, ...output] = error.message.split("\n");
      fill(outcome, notice("bad", "Nothing was saved", why, output.length > 0 && h("pre", { tabindex: 0 }, output.join("\n").trim())));
      save.disabled = realTools.disabled = false;
    }
    dialog.scrollTop = dialog.scrollHeight;
  }
}
