// Making elements, and updating the page in place. Text is only ever set as text.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "rect", "circle", "text", "title"]);
const HANDLERS = [
  ...["onclick", "onchange", "oninput", "onsubmit", "ontoggle", "onkeydown", "onfocus", "onblur"],
  ...["onpointerdown", "onpointermove", "onpointerleave"],
];

/** An element. `tag` may end in classes, as in "p.faint". The attributes may be left out. */
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = SVG_TAGS.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(key)) element[key] = value;
    else if (isShown(value)) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isShown));
  return element;
}

function isShown(value) {
  return value !== false && value !== null && value !== undefined;
}

/**
 * Make `old`'s content equal to `fresh`'s, keeping the nodes that stay. So the focus, a selection,
 * typed text and an opened <details> outlive each refresh. Nodes pair up by their `key`
 * attribute, or else in order.
 */
export function patch(old, fresh) {
  const unused = Map.groupBy(old.childNodes, identity);
  const wanted = [...fresh.childNodes].map((node) => {
    const kept = unused.get(identity(node))?.shift();
    return kept ? updated(kept, node) : node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let place = old.firstChild;
  for (const node of wanted) {
    if (node === place) place = place.nextSibling;
    else old.insertBefore(node, place);
  }
}

function identity(node) {
  return `${node.nodeName} ${node.getAttribute?.("key") ?? ""}`;
}

function updated(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  // Once a user has touched a box or an option, its attribute alone no longer changes it.
  for (const name of ["checked", "selected"]) {
    if (old.hasAttribute(name) !== fresh.hasAttribute(name)) old[name] = fresh.hasAttribute(name);
  }
  for (const name of old.getAttributeNames()) {
    const stays = name === "open" || (name === "tabindex" && old === document.activeElement);
    if (!stays && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  patch(old, fresh);
  return old;
}

/** The way from `root` down to an element inside it, which also holds in a page drawn anew. */
export function pathTo(root, element) {
  if (element === root || !root.contains(element)) return [];
  const name = identity(element);
  const place = childrenLike(element.parentNode, name).indexOf(element);
  return [...pathTo(root, element.parentNode), [name, place]];
}

/** The element at the end of a path, or the last one on the way that still exists. */
export function follow(root, [step, ...rest]) {
  const child = step && childrenLike(root, step[0])[step[1]];
  return child ? follow(child, rest) : root;
}

function childrenLike(parent, name) {
  return [...parent.children].filter((child) => identity(child) === name);
}
