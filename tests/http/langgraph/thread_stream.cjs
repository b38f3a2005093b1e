// Uses `threads.stream()`, and then renders `useStream` of `@langchain/react`. It prints what each saw.
const { createElement } = require("react");
const { create } = require("react-test-renderer");
const { Client } = require("@langchain/langgraph-sdk");
const { useStream, useMessageMetadata, useMessages } = require("@langchain/react");

const server = { apiUrl: process.argv[3], apiKey: "key", defaultHeaders: { "x-user": "dora" } };
const said = (content) => ({ messages: [{ type: "human", content }] });
const texts = (messages) => messages.map((each) => each.text);

async function until(condition) {
  const deadline = Date.now() + 30_000;
  do await new Promise((resolve) => setTimeout(resolve, 10));
  while (!condition() && Date.now() < deadline);
  if (!condition()) throw new Error(`Never true: ${condition}`);
}

async function collect(items, read) {
  const found = [];
  for await (const each of items) found.push(read(each));
  return Promise.all(found);
}

async function sdk() {
  const thread = new Client(server).threads.stream({ assistantId: "a" });
  await thread.run.start({ input: said("Hi") });
  const [messages, subagents] = await Promise.all([
    collect(thread.messages, async (each) => [each.namespace.length, await each.text]),
    collect(thread.subagents, async (each) => [each.name, await each.taskInput, (await each.output).content]),
  ]);
  return { messages, subagents, output: texts((await thread.output).messages) };
}

function open(options) {
  const tab = { shown: new Set() };
  function Chat() {
    const stream = (tab.stream = useStream({ ...server, assistantId: "a", ...options }));
    tab.before = useMessageMetadata(stream, stream.messages.at(-1)?.id)?.parentCheckpointId;
    tab.inner = useMessages(stream, [...stream.subagents.values()][0]);
    tab.shown.add(stream.messages.at(-1)?.text);
    return null;
  }
  create(createElement(Chat));
  tab.settled = async (last) => {
    await until(() => tab.stream?.error || (tab.stream?.messages.at(-1)?.text === last && !tab.stream.isLoading));
    if (tab.stream.error) throw tab.stream.error;
    return texts(tab.stream.messages);
  };
  return until(() => tab.stream).then(() => tab);
}

async function chat() {
  const tab = await open();
  await tab.stream.submit(said("Hi"));
  const seen = { first: await tab.settled("one two") };
  await tab.stream.submit(said("Refund"));
  await until(() => tab.stream.interrupt);
  const other = await open({ threadId: tab.stream.threadId });
  await until(() => other.stream.interrupt);
  seen.asked = other.stream.interrupt.value.action_requests[0].args;
  await other.stream.respond({ decisions: [{ type: "approve" }] }, { interruptId: other.stream.interrupt.id });
  seen.resumed = await other.settled("Refunded");
  seen.firstTab = await tab.settled("Refunded");
  seen.calls = tab.stream.toolCalls.map((each) => [each.name, each.status]);
  await tab.stream.submit(null, { forkFrom: tab.before });
  seen.regenerated = await tab.settled("Again");
  return seen;
}

async function edit() {
  const tab = await open();
  await tab.stream.submit(said("Hi"));
  void tab.stream.submit(said("Typo"));
  await tab.stream.submit(said("Queued"), { multitaskStrategy: "enqueue" });
  const seen = { queued: await tab.settled("three") };
  const history = await tab.stream.client.threads.getHistory(tab.stream.threadId);
  const turn = history.find((each) => each.values.messages.length === 4 && !each.next.length);
  await tab.stream.submit(said("Edited"), { forkFrom: turn.checkpoint.checkpoint_id });
  seen.edited = await tab.settled("four");
  await tab.stream.submit(said("Delegate"));
  seen.delegated = (await tab.settled("Done")).slice(-4);
  await until(() => tab.inner.at(-1)?.text === "Filed");
  seen.subagents = [...tab.stream.subagents.values()].map((each) => [each.name, each.status]);
  return seen;
}

async function reload() {
  const tab = await open();
  void tab.stream.submit(said("Hi"));
  await until(() => tab.stream.messages[1]?.text);
  const other = await open({ threadId: tab.stream.threadId });
  await until(() => other.stream.isLoading && other.stream.messages[1]?.text);
  const seen = { midRun: texts(other.stream.messages) };
  await tab.stream.stop();
  await until(() => !other.stream.isLoading);
  const failing = await open({ assistantId: "talk" });
  await failing.stream.submit(said("fail"));
  await until(() => failing.stream.error);
  const { status } = await tab.stream.client.threads.get(tab.stream.threadId);
  return { ...seen, status, error: failing.stream.error.message };
}

({ sdk, chat, edit, reload })[process.argv[2]]().then((seen) => {
  console.log(JSON.stringify(seen));
  process.exit(0);
});
