// Reading what the app's server sends: event streams and messages.

export const threadPath = (id) => `/server/threads/${encodeURIComponent(id)}`;

/** `JSON.parse`, but a number that a float would change, such as a 64-bit id, is written back as it was. */
export const parseExact = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && JSON.rawJSON && String(value) !== context.source ? JSON.rawJSON(context.source) : value,
  );

/** Each `[name, data]` of a body, until `signal` closes it. `EventSource` would not do, since it cannot POST. */
export async function* events(body, signal) {
  const reader = body.pipeThrough(new TextDecoderStream(), { signal }).getReader();
  let rest = "";
  for (let read; !(read = await reader.read()).done; ) {
    const frames = (rest + read.value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      const lines = frame.split("\n");
      const field = (name) => lines.find((line) => line.startsWith(name))?.slice(name.length);
      if (field("event: ")) yield [field("event: "), parseExact(field("data: "))];
    }
  }
}

const ROLES = { user: "human", assistant: "ai" };

/** One shape for a stored message, a `{role, content}` and a bare string. */
export function readMessage(message) {
  const fields = message?.kwargs ?? (typeof message === "string" ? { content: message } : (message ?? {}));
  const role = message?.kwargs ? message.id.at(-1).replace(/Message.*/, "").toLowerCase() : (fields.role ?? fields.type ?? "user");
  const parts = [fields.content ?? ""].flat().map((part) => (typeof part === "string" ? { type: "text", text: part } : (part ?? {})));
  const thought = (part) => part.thinking ?? part.reasoning ?? part.summary?.map((each) => each.text).join("\n\n") ?? "";
  const shown = (part) => part.text ?? (/image|file|audio|video/.test(part.type) ? ` [${part.type === "b4_file" ? part.name : part.type}] ` : "");
  return {
    ...fields,
    role: ROLES[role] ?? role,
    text: parts.map(shown).join(""),
    reasoning: fields.additional_kwargs?.reasoning_content ?? parts.map(thought).join(""),
  };
}

export const messagesOf = (values) => (Array.isArray(values?.messages) ? values.messages.map((each, position) => ({ ...readMessage(each), position })) : []);

/** `agent`, `graph`, `workflow` or `chain`, from a route's key. */
export const kindOf = (route) => route?.split("#").at(-1);
