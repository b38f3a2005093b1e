// Statuses, tokens and costs, as the page writes them.
import { badge } from "../dom.js";
import { number } from "../text.js";

const STATUSES = {
  success: ["Succeeded", "good"],
  error: ["Failed", "bad"],
  running: ["Running", "accent"],
  pending: ["Queued", ""],
  interrupted: ["Interrupted", "warn"],
  denied: ["Denied", "warn"],
  paused: ["Paused", "warn"],
  cancelled: ["Stopped", ""],
};

export const statusOf = ({ status, outcome }) => STATUSES[outcome] ?? STATUSES[status] ?? [status, ""];
export const statusBadge = (runOrStep) => badge(...statusOf(runOrStep));
export const isUnderWay = ({ status }) => status === "running" || status === "pending";

/** A small amount keeps two digits, so that it never reads as nothing. */
export const dollars = (value) =>
  `$${value.toLocaleString("en", value > 0 && value < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 })}`;

export function cost({ cost_usd, known_cost_usd }) {
  if (cost_usd != null) return dollars(cost_usd);
  return known_cost_usd ? `at least ${dollars(known_cost_usd)}` : "cost unknown";
}

export const tokens = (usage) => `${number(usage.input_tokens)} in, ${number(usage.output_tokens)} out`;
