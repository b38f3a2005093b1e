import { badge } from "../dom.js";

const TONES = { candidate: "warn", active: "good", ok: "good", error: "bad" };

export const toned = (word) => badge(word, TONES[word]);
export const happened = (record) => record.effectiveAt ?? record.createdAt;
export const isExpired = (record) => Boolean(record.expiresAt) && new Date(record.expiresAt) <= new Date();

export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const day = (time) => new Date(time).toLocaleDateString([], { dateStyle: "full" });
export const clock = (time) => new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
