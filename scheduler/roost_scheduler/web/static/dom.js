// Views build plain elements, and `show` patches the page to match, so that focus and selection outlive an update.
// A string only ever becomes a text node or an attribute's value.

const SVG_TAGS = new Set(["svg", "path", "line"]);
// Control characters and those that reorder text. Line ends and tabs are let through.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Spells them out, as the command line does. Few fonts have their symbols. */
export function plain(text) {
  return String(text).replace(UNSEEN, (each) => {
    const code = each.charCodeAt(0).toString(16).padStart(2, "0");
    return `\\${code.length > 2 ? "u" : "x"}${code}`;
  });
}

/** h("td.number", {title: "…"}, "text", [more], null). The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) setAttribute(element, name, plain(value));
  }
  element.append(...nodes(children));
  return element;
}

export function show(parent, ...children) {
  const focused = document.activeElement;
  const target = focused.getAttribute("href");
  const role = focused.getAttribute("rel");
  patchChildren(parent, nodes(children));
  // When rows shift, the focus follows its link. A pager's link stays what it is, wherever it leads.
  if (target && !role && (!focused.isConnected || focused.getAttribute("href") !== target)) {
    [...parent.querySelectorAll("a")]
      .find((each) => each.getAttribute("href") === target)
      ?.focus({ preventScroll: true });
  }
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(plain(child))));
}

function setAttribute(element, name, value) {
  if (name === "style")
    element.style.cssText = value; // The content security policy forbids the attribute.
  else element.setAttribute(name, value);
}

function patchChildren(parent, wanted) {
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => (present[index] ? patch(present[index], node) : parent.append(node)));
  for (const extra of present.slice(wanted.length)) extra.remove();
}

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.isEqualNode(fresh)) return;
  if (old instanceof Text) return void (old.data = fresh.data);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  patchChildren(old, [...fresh.childNodes]);
}
