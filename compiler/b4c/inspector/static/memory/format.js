import { badge } from "../dom.js";

const TONES = { candidate: "warn", active: "good", ok: "good", error: "bad" };

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const toned = (word) => badge(word, TONES[word]);
export const happened = (record) => record.effectiveAt ?? record.createdAt;
export const isExpired = (record) => Boolean(record.expiresAt) && new Date(record.expiresAt) <= new Date();

export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const day = (time) => new Date(time).toLocaleDateString([], { dateStyle: "full" });
export const clock = (time) => new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

export function duration(milliseconds) {
  if (typeof milliseconds !== "number") return "";
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  if (milliseconds < 59_950) return `${(milliseconds / 1000).toFixed(1)} s`;
  const seconds = Math.round(milliseconds / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}
