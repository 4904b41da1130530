// Fills the transcript's box on a run's page. The server draws the items, a stretch at a time, and
// this adds more as the person scrolls to either end, or as the run goes on.

const TICK_MS = 1000;
const RETRY_MS = 5000;
const TYPING_MS = 250;
const NEAR_PIXELS = 300;

// What the box shows. A search or a jump begins a new view, and answers for an older one are dropped.
let view = { words: "" };
let isBusy = false;

const box = () => document.querySelector("#transcript-items");
const fromEnd = (list) => list.scrollHeight - list.scrollTop - list.clientHeight;

function say(text) {
  const note = document.querySelector("#transcript-note");
  if (note.textContent !== text) note.textContent = text;
}

async function fetchItems(list, parameters) {
  const address = `${list.dataset.source}?${new URLSearchParams(parameters)}`;
  const response = await fetch(address, { signal: AbortSignal.timeout(20000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(page.querySelector("[role=alert]")?.textContent ?? response.status);
  return {
    items: [...page.querySelectorAll("[data-item]")],
    hasEarlier: page.querySelector("#earlier") !== null,
    hasLater: page.querySelector("#later") !== null,
    count: page.querySelector("#transcript-count").textContent,
  };
}

// Marks the searched text wherever it is in the box, and returns the first place.
function highlight(list, words) {
  const ranges = [];
  const pattern = new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
  const texts = document.createTreeWalker(list, NodeFilter.SHOW_TEXT);
  while (words && texts.nextNode()) {
    for (const { index, 0: found } of texts.currentNode.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + found.length);
      if (ranges.push(range) > 5000) break;
    }
  }
  CSS.highlights?.set("found", ranges.reduce((all, range) => all.add(range), new Highlight()));
  return ranges[0];
}

function bringUp(list, target) {
  const offset = target.getBoundingClientRect().top - list.getBoundingClientRect().top;
  list.scrollTop += offset - list.clientHeight / 3;
}

// Says which stretch the box needs next, if it needs any.
function wanted(list) {
  const [first, last] = [list.firstElementChild, list.lastElementChild];
  if (!view.isLoaded) return view.after === undefined ? {} : { after: view.after };
  if (view.hasEarlier && list.scrollTop < NEAR_PIXELS) return { before: first.dataset.item };
  const isDue = view.hasLater ? fromEnd(list) < NEAR_PIXELS : !view.isFinal;
  return isDue ? { after: last?.dataset.item ?? 0 } : null;
}

async function extend(list) {
  const [mine, stretch, isOver] = [view, wanted(list), !("live" in list.dataset)];
  if (!stretch) return;
  const { items, hasEarlier, hasLater, count } = await fetchItems(list, { ...stretch, q: mine.words });
  if (mine !== view) return;
  const [below, isFirst] = [fromEnd(list), !view.isLoaded];
  if (isFirst) {
    list.replaceChildren(...items);
    Object.assign(view, { isLoaded: true, hasEarlier, hasLater, isFinal: isOver });
    list.scrollTop = "after" in stretch ? 0 : list.scrollHeight;
  } else if ("before" in stretch) {
    list.prepend(...items);
    view.hasEarlier = hasEarlier;
    list.scrollTop = list.scrollHeight - list.clientHeight - below;
  } else {
    const isFollowing = below < 8 && !view.hasLater && !view.words;
    list.append(...items);
    Object.assign(view, { hasLater, isFinal: isOver });
    if (isFollowing) list.scrollTop = list.scrollHeight;
  }
  const found = (isFirst || items.length > 0) && highlight(list, view.words);
  if (isFirst && found) bringUp(list, found);
  if (isFirst && view.isJump) items[0]?.classList.add("sought");
  say(count);
}

// Returns whether it went well.
async function update() {
  const list = box();
  if (!list || isBusy || document.hidden) return true;
  isBusy = true;
  try {
    await extend(list);
    return true;
  } catch (error) {
    say(`The transcript cannot be loaded: ${error.message}`);
    return false;
  } finally {
    isBusy = false;
  }
}

// The box comes when the run has a session, which may be after the page has loaded.
async function tick() {
  setTimeout(tick, (await update()) ? TICK_MS : RETRY_MS);
}

let typing;
function search({ value }, delay) {
  clearTimeout(typing);
  typing = setTimeout(() => {
    view = value.trim() ? { words: value.trim(), after: 0 } : { words: "" };
    update();
  }, delay);
}

document.addEventListener("input", ({ target }) => {
  if (target.id === "transcript-search") search(target, TYPING_MS);
});
document.addEventListener("submit", (event) => {
  const field = event.target.querySelector("#transcript-search");
  if (!field) return;
  event.preventDefault();
  search(field, 0);
});
document.addEventListener("click", (event) => {
  if (!event.target.matches("#transcript-items [data-in-place]")) return;
  event.preventDefault();
  document.querySelector("#transcript-search").value = "";
  view = { words: "", after: event.target.closest("[data-item]").dataset.item - 1, isJump: true };
  update();
});
// On a phone, Enter must stay a line break.
document.addEventListener("keydown", (event) => {
  const isSend = event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat;
  if (isSend && event.target.matches("#steer textarea")) event.target.form.requestSubmit();
});
tick();
