// The server stores no output of a workflow or chain, so the tab keeps those that it has shown.
import { parseExact } from "./wire.js";

const key = (thread) => `outputs:${thread}`;

/** Each is `{input, output}`, the oldest first. */
export const keptOutputs = (thread) => parseExact(sessionStorage.getItem(key(thread)) ?? "[]");
export const forgetOutputs = (thread) => sessionStorage.removeItem(key(thread));

export function keepOutput(thread, input, output) {
  try {
    sessionStorage.setItem(key(thread), JSON.stringify([...keptOutputs(thread), { input, output }]));
  } catch {
    forgetOutputs(thread); // there is no room, and an older output must not pass for the last one
  }
}
