// Changes the page to match a fresh copy, without disturbing the person who is using it.
//
// - Only what differs is changed, so focus, selection and scrolling stay.
// - What the pointer is on, or the box being typed in, stays where it is on the screen.
// - A control under the pointer, or a draft, is never removed. It stays, disabled.
// - Any other control that appears or moves takes no click for a moment, which also covers touch.

const SETTLE_MS = 600;
const CONTROLS = "a[href], button, label, input:not([type=hidden]), textarea";

const main = document.querySelector("main");
const settling = new WeakMap();
let pointer = null;
let actedOn = null;
let slack = 0;
let held = null;

// The control that the pointer is on, or else the item whose buttons it is near.
function aim() {
  const under = pointer && document.elementFromPoint(pointer.x, pointer.y);
  return main.contains(under) ? under.closest(`${CONTROLS}, li:has(button)`) : null;
}

function typingIn() {
  const focused = document.activeElement;
  const isBox = focused?.matches("main textarea, main input[type=search]");
  return isBox && isOnScreen(focused.getBoundingClientRect()) ? focused : null;
}

function isOnScreen({ top, bottom }) {
  return bottom > 0 && top < innerHeight;
}

export function hasDraft(element) {
  return [...element.querySelectorAll("textarea")].some((box) => box.value.trim());
}

// A form is known by its action, so that Retry never takes over the focus that Stop had.
function keyOf(node) {
  const attributes = ["id", "action", "name", "data-key"].map((name) => node.getAttribute?.(name));
  return JSON.stringify([node.nodeName, ...attributes]);
}

function patch(old, fresh, aimed) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  // A form keeps its one-time key until it has been carried out.
  if (old.matches("input[name=once]")) return;
  if (old.type === "checkbox" && old.defaultChecked !== fresh.defaultChecked) {
    old.checked = fresh.defaultChecked;
  }
  // What the person has folded or unfolded stays so.
  if (old.matches("details")) fresh.open = old.open;
  for (const { name } of [...old.attributes]) {
    // The server sends no style, so one that is there is ours, or the size of a dragged box.
    if (name !== "style" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (!old.hasAttribute("data-drawn")) patchChildren(old, fresh, aimed);
}

function patchChildren(parent, fresh, aimed) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
    spare.get(keyOf(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const old = spare.get(keyOf(node))?.shift();
    if (old) patch(old, node, aimed);
    return old ?? node;
  });
  const gone = [...spare.values()].flat();
  if (aimed && parent !== aimed && parent.contains(aimed) && isLineUp(parent)) {
    return holdOrder(parent, wanted, gone, aimed);
  }
  for (const node of gone) {
    const isNeeded = node instanceof Element && (node.contains(aimed) || hasDraft(node));
    if (!isNeeded) {
      node.remove();
      continue;
    }
    retire(node, aimed);
    let before = node.previousElementSibling;
    while (before && !wanted.includes(before)) before = before.previousElementSibling;
    wanted.splice(wanted.indexOf(before) + 1, 0, node);
  }
  // Moving a node loses its scroll position, so it is white space that gives way.
  let next = parent.firstChild;
  for (const node of wanted) {
    while (node.parentNode === parent && next !== node && next?.nodeType === Node.TEXT_NODE) {
      const skipped = next;
      next = next.nextSibling;
      skipped.remove();
    }
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function isLineUp(parent) {
  return parent.matches("ul, ol, tbody") || getComputedStyle(parent).display === "flex";
}

// In the list or the row of buttons under the pointer, nothing leaves, changes places or cuts in.
function holdOrder(parent, wanted, gone, aimed) {
  for (const node of gone) if (node instanceof Element) retire(node, aimed);
  const elements = wanted.filter((node) => node instanceof Element);
  const last = elements.findLastIndex((node) => node.parentNode === parent);
  if (parent.matches("ul, ol, tbody")) parent.append(...elements.slice(last + 1));
  if (elements.some((node, at) => node !== parent.children[at])) held = aimed;
}

function retire(element, aimed) {
  element.setAttribute("data-gone", "");
  for (const button of element.querySelectorAll("button")) button.disabled = true;
  if (element.matches("button")) element.disabled = true;
  if (aimed) held = aimed;
}

// Scrolls the page by `shift`, adding room above or below where it is too short for that.
function makeUpFor(shift) {
  const wanted = scrollY + shift - slack;
  setSlack(Math.max(-wanted, 0), wanted > 0 ? wanted + innerHeight : 0);
  scrollTo(scrollX, Math.max(wanted, 0));
}

function setSlack(above, height) {
  slack = above;
  main.style.borderTop = above ? `${above}px solid transparent` : "";
  document.body.style.minHeight = height ? `${Math.ceil(height)}px` : "";
}

function settle(control) {
  clearTimeout(settling.get(control));
  control.style.pointerEvents = "none";
  settling.set(control, setTimeout(() => (control.style.pointerEvents = ""), SETTLE_MS));
}

function placesOfControls() {
  const controls = [...main.querySelectorAll("a[href], button, label")];
  return new Map(controls.map((control) => [control, control.getBoundingClientRect()]));
}

// Runs `change`, which may alter the layout, and keeps the person's place on the screen.
export function steadily(change) {
  const anchor = aim() ?? typingIn();
  const top = anchor?.getBoundingClientRect().top;
  const before = placesOfControls();
  change();
  if (anchor?.isConnected) {
    const shift = anchor.getBoundingClientRect().top - top;
    if (Math.abs(shift) >= 1) makeUpFor(shift);
  } else if (!anchor) {
    setSlack(0, 0);
  }
  for (const [control, now] of placesOfControls()) {
    const was = before.get(control);
    const hasMoved = !was || Math.abs(now.top - was.top) + Math.abs(now.left - was.left) > 4;
    if (hasMoved && control !== anchor && isOnScreen(now)) settle(control);
  }
}

export function update(fresh) {
  const focused = document.activeElement;
  // A card may grow, but never shrinks, so the next one cannot slide into its place.
  const cards = [...main.querySelectorAll("[data-keep]")];
  const heights = cards.map((card) => card.getBoundingClientRect().height);
  cards.forEach((card, at) => (card.style.minHeight = `${heights[at]}px`));
  // What a person's own click has changed is shown at once.
  const aimed = actedOn?.contains(aim()) ? null : aim();
  held = null;
  steadily(() => patch(main, fresh, aimed));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function point(at) {
  pointer = at;
  if (actedOn && !actedOn.contains(aim())) actedOn = null;
  if (held && held !== aim()) {
    held = null;
    document.dispatchEvent(new Event("outdated"));
  }
}

document.addEventListener("pointermove", ({ pointerType, clientX, clientY }) => {
  point(pointerType === "touch" ? null : { x: clientX, y: clientY });
});
document.documentElement.addEventListener("pointerleave", () => point(null));
document.addEventListener("input", () => point(null));
document.addEventListener("submit", ({ target }) => (actedOn = target));
addEventListener("resize", () => {
  for (const card of main.querySelectorAll("[data-keep]")) card.style.minHeight = "";
});
