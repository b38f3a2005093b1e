// A graph route's nodes and edges, as an SVG.

import { fill, h } from "../dom.js";
import { END, HEIGHT, LOOP, START, layOut } from "./layout.js";

const LARGEST = 400; // nodes and edges together; more cannot be read as a picture
const LONGEST_LABEL = 32;
const SMALLEST_SCALE = 0.75; // a wider graph scrolls
const TERMINALS = new Map([[START, "START"], [END, "END"]]);

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

const title = (name) => TERMINALS.get(name) ?? name;

function label(name) {
  const letters = [...title(name)];
  return letters.length > LONGEST_LABEL ? `${letters.slice(0, LONGEST_LABEL - 1).join("")}…` : letters.join("");
}

function measurer() {
  const context = document.createElement("canvas").getContext("2d");
  context.font = `12px ${getComputedStyle(document.documentElement).getPropertyValue("--mono")}`;
  return (name) => Math.max(56, context.measureText(label(name)).width + 24);
}

/** Spreads the edges that meet one side of a node along it, in the order of their other ends. */
function assignPorts(edges) {
  const sides = new Map();
  for (const edge of edges.filter((each) => each.slots.length > 1)) {
    edge.xs = edge.slots.map((slot) => slot.x);
    const last = edge.slots.length - 1;
    for (const [index, next, side] of [[0, 1, "below"], [last, last - 1, "above"]]) {
      const key = edge.slots[index][side];
      sides.set(key, [...(sides.get(key) ?? []), { edge, index, towards: edge.slots[next].x }]);
    }
  }
  for (const ports of sides.values()) {
    ports.sort((a, b) => a.towards - b.towards);
    ports.forEach(({ edge, index }, order) => {
      const step = Math.min(16, (edge.slots[index].width - 20) / ports.length);
      edge.xs[index] += (order - (ports.length - 1) / 2) * step;
    });
  }
}

function path({ slots, xs, upwards }) {
  if (slots.length === 1) {
    const [x, y] = [slots[0].x + slots[0].width / 2, slots[0].y];
    return `M${x},${y - 8} c${LOOP},-12 ${LOOP},28 0,16`;
  }
  const points = slots.flatMap((slot, index) => [[xs[index], slot.y - HEIGHT / 2], [xs[index], slot.y + HEIGHT / 2]]).slice(1, -1);
  if (upwards) points.reverse();
  const tip = points.pop();
  points.push([tip[0], tip[1] + (upwards ? 7 : -7)], tip); // a straight piece under the arrowhead
  const curves = points.slice(1).map(([x, y], index) => {
    const middle = (points[index][1] + y) / 2;
    return `C${points[index][0]},${middle} ${x},${middle} ${x},${y}`;
  });
  return `M${points[0]} ${curves.join(" ")}`;
}

function drawEdge(edge) {
  const words = `${title(edge.source)} ${edge.conditional ? "may lead" : "leads"} to ${title(edge.target)}`;
  return svg("path", { class: edge.conditional ? "edge conditional" : "edge", d: path(edge), "marker-end": "url(#arrow)" }, svg("title", {}, words));
}

function drawNode({ name, x, y, width }) {
  const isTerminal = TERMINALS.has(name);
  return svg(
    "g",
    { class: isTerminal ? "terminal" : "step" },
    svg("title", {}, title(name)),
    svg("rect", { x: x - width / 2, y: y - HEIGHT / 2, width, height: HEIGHT, rx: isTerminal ? HEIGHT / 2 : 6 }),
    svg("text", { x, y }, label(name)),
  );
}

export function drawGraph(graph) {
  const size = `${graph.nodes.length} nodes and ${graph.edges.length} edges`;
  if (graph.nodes.length + graph.edges.length > LARGEST) return h("p", { class: "muted" }, `With ${size}, it is too large to draw.`);
  const { nodes, edges, width, height } = layOut(graph, measurer());
  assignPorts(edges);
  const head = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" };
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "Nodes and edges" },
    svg("marker", head, svg("path", { d: "M0,0 8,4 0,8z" })),
    edges.map(drawEdge),
    nodes.map(drawNode),
  );
  picture.style.width = `clamp(${width * SMALLEST_SCALE}px, 100%, ${width}px)`;
  return [
    h("figure", { class: "graph", tabindex: 0 }, picture),
    edges.some((edge) => edge.conditional) && h("p", { class: "muted" }, "Dashed edges are conditional."),
  ];
}
