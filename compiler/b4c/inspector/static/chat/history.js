// Sorts a thread's messages and its recorded runs into turns.

/**
 * Both lists are oldest first. A turn is a list of parts, each `{run, messages, isGone, isFork}`. Messages that no
 * recorded run accounts for are in parts with no `run`. A run `isGone` if the thread no longer has its messages.
 */
export function turnsOf(messages, runs) {
  const positions = new Map(messages.map((message, at) => [message.id, at]));
  const find = (pointer) => (typeof pointer === "number" ? (pointer < messages.length ? pointer : -1) : pointer ? (positions.get(pointer) ?? -1) : -1);
  const placed = runs.map((run) => place(run, find(run.first_message), find(run.last_message)));
  const turns = [];
  let taken = 0;

  const take = (end) => messages.slice(taken, (taken = Math.max(taken, end)));
  const add = (part, opens) => (opens || !turns.length || turns.at(-1)[0].isGone ? turns.push([part]) : turns.at(-1).push(part));
  const addUnrecorded = (end) => take(end).forEach((message) => add({ messages: [message] }, message.role === "human"));
  const lastQuestion = (before) => messages.findLastIndex((message, at) => at <= before && message.role === "human");

  let checkpoint = "";
  placed.forEach(({ run, first, last, isGone }, at) => {
    const isFork = run.checkpoint_before < checkpoint; // their ids grow with time
    checkpoint = run.checkpoint_after ?? checkpoint;
    const next = placed.slice(at + 1).find((each) => !each.isGone && Math.max(each.first, each.last) >= 0);
    const limit = next ? next.first : messages.length;
    if (isGone) {
      if (first >= 0) addUnrecorded(first);
      return turns.push([{ run, messages: [], isGone }]);
    }
    if (first >= 0) addUnrecorded(first);
    else if (run.continues) addUnrecorded(lastQuestion(last < 0 ? limit - 1 : last) + 1);
    else if (last < 0) addUnrecorded(limit);
    else if (!taken && run.checkpoint_before) addUnrecorded(last);
    let end = Math.max(taken, first + 1, last + 1);
    // A run that crashed or is under way has stored more than its record says.
    if (run.outcome !== "ok" && run.outcome !== "paused") while (end < limit && messages[end].role !== "human") end++;
    add({ run, messages: take(end), isFork }, !run.continues);
  });
  addUnrecorded(messages.length);
  return turns;
}

function place(run, first, last) {
  const points = run.first_message != null || run.last_message != null;
  const isWhole = run.last_message != null && (run.outcome === "ok" || run.outcome === "paused");
  return { run, first, last, isGone: points && last < 0 && (isWhole || first < 0) };
}
