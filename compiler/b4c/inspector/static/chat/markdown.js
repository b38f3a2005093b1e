// Markdown as elements. Only marked's lexer is used, so no text is ever parsed as HTML.
import { h } from "../dom.js";
import { Marked } from "../vendor/marked.js";

const marked = new Marked({ tokenizer: { html() {}, tag() {} } });

const decoded = (text) =>
  text.replace(/&#?\w+;/g, (entity) => new DOMParser().parseFromString(`<body>${entity}`, "text/html").body.textContent);

function link(href, children) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return h("span", { title: href }, children);
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
}

const inside = (token) => token.tokens.map(element);
const row = (tag, cells) => h("tr", {}, cells.map((cell) => h(tag, { class: cell.align }, inside(cell))));

const ELEMENTS = {
  space: () => null,
  def: () => null,
  hr: () => h("hr"),
  br: () => h("br"),
  escape: (token) => token.text,
  text: (token) => (token.tokens ? inside(token) : decoded(token.text)),
  paragraph: (token) => h("p", {}, inside(token)),
  heading: (token) => h(`h${Math.min(token.depth + 1, 6)}`, {}, inside(token)),
  blockquote: (token) => h("blockquote", {}, inside(token)),
  strong: (token) => h("strong", {}, inside(token)),
  em: (token) => h("em", {}, inside(token)),
  del: (token) => h("del", {}, inside(token)),
  codespan: (token) => h("code", {}, token.text),
  code: (token) => h("pre", { tabindex: 0 }, token.text),
  link: (token) => link(decoded(token.href), inside(token)),
  // Loading an image would tell its host whatever the model put in the address.
  image: (token) => link(decoded(token.href), `Image: ${token.text || token.href}`),
  list: (token) => h(token.ordered ? "ol" : "ul", { start: token.ordered && token.start }, token.items.map(element)),
  list_item: (token) => h("li", {}, token.task && (token.checked ? "☑ " : "☐ "), inside(token)),
  table: (token) => h("table", {}, row("th", token.header), token.rows.map((cells) => row("td", cells))),
};

const element = (token) => (token.type in ELEMENTS ? ELEMENTS[token.type](token) : token.raw);

export function markdown(text) {
  try {
    return marked.lexer(text).map(element);
  } catch {
    return h("pre", {}, text); // nested deeper than the stack
  }
}
