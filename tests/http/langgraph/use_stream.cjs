// Renders the real `useStream` hook, and uses it with the options that Agent Chat UI gives.
const { createElement } = require("react");
const { create } = require("react-test-renderer");
const { useStream } = require("@langchain/langgraph-sdk/react");

const options = { streamMode: ["values"], streamSubgraphs: true, streamResumable: true };
const settle = () => new Promise((resolve) => setTimeout(resolve, 30));
let stream, threadId;

function Chat() {
  stream = useStream({
    apiUrl: process.argv[2],
    apiKey: "key",
    defaultHeaders: { "x-user": "carol" },
    assistantId: "a",
    fetchStateHistory: { limit: 100 },
    onThreadId: (id) => (threadId = id),
    onCustomEvent() {},
  });
  void [stream.messages, stream.toolProgress]; // reading them asks for their stream modes
  return null;
}

async function submit(text, more) {
  const input = text && { messages: [{ id: crypto.randomUUID(), type: "human", content: text }] };
  await stream.submit(input, { ...options, ...more });
  do await settle();
  while (stream.isLoading || stream.isThreadLoading);
  if (stream.error) throw stream.error;
  return stream.messages.map((each) => each.content);
}

const about = (index) => stream.getMessagesMetadata(stream.messages.at(index));
const before = (index) => ({ checkpoint: about(index).firstSeenState.parent_checkpoint });

async function main() {
  create(createElement(Chat));
  while (!stream) await settle();
  const seen = { first: await submit("Hi") };
  await submit("Refund");
  seen.asked = stream.interrupt.value.action_requests[0].args;
  seen.resumed = await submit(undefined, { command: { resume: { decisions: [{ type: "approve" }] } } });
  seen.regenerated = await submit(undefined, before(-1));
  const turn = stream.history.findLast((each) => each.values.messages?.length === 2 && !each.next.length);
  seen.edited = await submit("Other", { checkpoint: turn.checkpoint });
  const states = await stream.client.threads.getHistory(threadId, { limit: 100 });
  seen.branches = states.filter((each) => each.parent_checkpoint?.checkpoint_id === turn.checkpoint.checkpoint_id).length;
  const threads = await stream.client.threads.search({ metadata: { graph_id: "a" }, limit: 100 });
  seen.listed = threads.map((each) => each.values.messages[0].content);
  console.log(JSON.stringify(seen));
  process.exit(0);
}

main();
