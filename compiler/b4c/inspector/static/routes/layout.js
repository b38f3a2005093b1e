// Places a graph's nodes in rows, from the start downwards. A long edge gets a slot in each row that it crosses.

export const START = "__start__";
export const END = "__end__";
export const HEIGHT = 30;
const ROW = 68;
const GAP = 18;
const MARGIN = 8;
export const LOOP = 26; // room on a node's right for an edge to itself

/** The edges that close a cycle, and the nodes in an order in which all other edges run forwards. */
function breakCycles(names, leaving) {
  const [open, seen, backwards, order] = [new Set(), new Set(), new Set(), []];
  function visit(name) {
    seen.add(name);
    open.add(name);
    for (const edge of leaving.get(name)) {
      if (open.has(edge.target)) backwards.add(edge);
      else if (!seen.has(edge.target)) visit(edge.target);
    }
    open.delete(name);
    order.push(name);
  }
  for (const name of names) if (!seen.has(name)) visit(name);
  return { backwards, order: order.reverse() };
}

function depths(order, leaving, backwards) {
  const depth = new Map(order.map((name) => [name, name === START ? 0 : 1]));
  for (const name of order) {
    for (const edge of leaving.get(name)) {
      if (!backwards.has(edge)) depth.set(edge.target, Math.max(depth.get(edge.target), depth.get(name) + 1));
    }
  }
  if (depth.delete(END)) depth.set(END, Math.max(...depth.values()) + 1);
  return depth;
}

/** Puts each slot as near to the mean of its neighbours on one side as the row allows. */
function align(row, side) {
  for (const slot of row) slot.wanted = slot[side].length ? slot[side].reduce((sum, each) => sum + each.x, 0) / slot[side].length : slot.x;
  row.sort((a, b) => a.wanted - b.wanted);
  let right = -Infinity;
  for (const slot of row) {
    slot.x = Math.max(slot.wanted, right + GAP + slot.width / 2);
    right = slot.x + slot.width / 2 + slot.extra;
  }
  const drift = row.reduce((sum, slot) => sum + slot.x - slot.wanted, 0) / row.length;
  for (const slot of row) slot.x -= drift;
}

/** Each edge's `slots` run downwards, so those of one that is `upwards` begin at its target. */
export function layOut(graph, widthOf) {
  const names = [START, ...graph.nodes, ...(graph.edges.some((edge) => edge.target === END) ? [END] : [])];
  const leaving = new Map(names.map((name) => [name, []]));
  const drawn = graph.edges.filter((edge) => edge.source !== END && edge.target !== START);
  for (const edge of drawn) leaving.get(edge.source).push(edge);
  const { backwards, order } = breakCycles(names, leaving);
  const depth = depths(order, leaving, backwards);
  const rows = [];
  function addSlot(row, width, name) {
    const slot = { name, row, width, extra: 0, x: 0, y: MARGIN + HEIGHT / 2 + row * ROW, above: [], below: [] };
    (rows[row] ??= []).push(slot);
    return slot;
  }
  const nodes = new Map(names.map((name) => [name, addSlot(depth.get(name), widthOf(name), name)]));
  const edges = drawn.map((edge) => {
    const upwards = backwards.has(edge);
    const [top, bottom] = (upwards ? [edge.target, edge.source] : [edge.source, edge.target]).map((name) => nodes.get(name));
    const slots = [top];
    if (top === bottom) top.extra = LOOP;
    for (let row = top.row + 1; row <= bottom.row; row++) {
      const slot = row === bottom.row ? bottom : addSlot(row, 0);
      slots.at(-1).below.push(slot);
      slot.above.push(slots.at(-1));
      slots.push(slot);
    }
    return { ...edge, upwards, slots };
  });
  for (const side of ["above", "below", "above", "below", "above"]) {
    for (const row of side === "above" ? rows : rows.toReversed()) align(row, side);
  }
  const left = Math.min(...rows.map((row) => row[0].x - row[0].width / 2)) - MARGIN;
  const right = Math.max(...rows.map((row) => row.at(-1)).map((slot) => slot.x + slot.width / 2 + slot.extra)) + MARGIN;
  for (const slot of rows.flat()) slot.x -= left;
  return { nodes: [...nodes.values()], edges, width: right - left, height: (rows.length - 1) * ROW + HEIGHT + 2 * MARGIN };
}
