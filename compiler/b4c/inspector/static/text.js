// Numbers, as the pages write them.

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function duration(milliseconds) {
  if (typeof milliseconds !== "number") return "";
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  if (milliseconds < 59_950) return `${(milliseconds / 1000).toFixed(1)} s`;
  const seconds = Math.round(milliseconds / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** In the browser's time zone. */
export const moment = (timestamp) => new Date(timestamp).toLocaleString("en", { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

/** An owner is a principal's id, or the stamp that a thread policy gave. */
export const ownerName = (owner) => (typeof owner === "string" ? owner : JSON.stringify(owner));
