// Plays turns with the official client, which throws on an event out of order, and prints what it made of them.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const { modules, url, threadId, state, turns, tools } = JSON.parse(readFileSync(0, "utf8"));
const { HttpAgent } = createRequire(`${modules}/`)("@ag-ui/client");
const agent = new HttpAgent({ url, threadId, initialState: state });
const ends = [];

for (const [index, turn] of turns.entries()) {
  if (turn.keep !== undefined) agent.setMessages(agent.messages.slice(0, turn.keep));
  for (const [toolCallId, content] of Object.entries(turn.results ?? {}))
    agent.addMessage({ id: `result-${toolCallId}`, role: "tool", toolCallId, content });
  if (turn.say) agent.addMessage({ id: `user-${index}`, role: "user", content: turn.say });
  const resume =
    turn.answer &&
    agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload: turn.answer }));
  const record = ({ event, state }) => void ends.push({ ...event, state });
  await agent.runAgent({ resume, tools }, { onRunFinishedEvent: record, onRunErrorEvent: record });
}
console.log(JSON.stringify({ ends, messages: agent.messages }));
