// Where records come from: the app's own store, or the review queue of a server that is attached.

import { api } from "../api.js";

const PAGE = 50;

function call(name, values, method) {
  const given = Object.entries(values).filter(([, value]) => value);
  return api(`/memory/${name}?${new URLSearchParams(given)}`, { method });
}

export const store = {
  counts: (values) => call("counts", values),
  records: (values) => call("records", values),
  record: (id) => call("record", { id }),
  approve: (id, shown) => call("approve", { id, supersedes: shown.map((each) => each.id).join("\n") }, "POST"),
  reject: (id) => call("reject", { id }, "POST"),
  forget: (id) => call("forget", { id }, "POST"),
};

let reading = null; // the latest read of the queue
const readQueue = () => (reading = api("/server/memory/candidates"));
const review = (action) => (id) => api(`/server/memory/candidates/${encodeURIComponent(id)}/${action}`, { method: "POST" });

export const queue = {
  async records({ cursor }) {
    const { candidates: waiting } = await readQueue();
    const start = Number(cursor ?? 0);
    return { records: waiting.slice(start, start + PAGE), total: waiting.length, next: String(start + PAGE), size: PAGE };
  },
  record: async (id) => ({ record: (await (reading ?? readQueue())).candidates.find((each) => each.id === id) ?? null, supersedes: [] }),
  approve: review("approve"),
  reject: review("reject"),
};
