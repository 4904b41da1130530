// Draws a session's screen. The bridge has interpreted the output, so this gets text and styles.

const { steadily } = await import(`./patch.js${new URL(import.meta.url).search}`);

const FRAME_MS = 500;
const RETRY_MS = 5000;
const STYLES = ["bold", "faint", "italic", "underline", "strikethrough"];

let drawn = "";
let finished = "";

function span(run) {
  const element = document.createElement("span");
  element.textContent = run.text;
  element.classList.add(...STYLES.filter((style) => run[style]));
  const ink = run.foreground ?? "var(--ink)";
  const paper = run.background ?? "var(--paper)";
  element.style.color = run.inverse ? paper : ink;
  if (run.inverse || run.background) element.style.backgroundColor = run.inverse ? ink : paper;
  return element;
}

function draw(terminal, { lines }) {
  const last = lines.findLastIndex((line) => line.some((run) => run.text.trim() || run.background));
  const atEnd = terminal.scrollTop + terminal.clientHeight >= terminal.scrollHeight - 4;
  terminal.replaceChildren(...lines.slice(0, last + 1).flatMap((line) => [...line.map(span), "\n"]));
  if (atEnd) terminal.scrollTop = terminal.scrollHeight;
}

function isBeingCopied(terminal) {
  const selection = getSelection();
  return !selection.isCollapsed && terminal.contains(selection.anchorNode);
}

// Returns what went wrong, if anything did.
async function frame(terminal) {
  const { source, live } = terminal.dataset;
  if (source === finished || document.hidden || isBeingCopied(terminal)) return;
  const response = await fetch(source, { signal: AbortSignal.timeout(60000) });
  const body = await response.text();
  if (live === undefined && (response.ok || response.status === 404)) finished = source;
  const trouble = response.ok ? "" : JSON.parse(body).error;
  if (body !== drawn || !terminal.firstChild) {
    steadily(() => {
      document.querySelector("#terminal-trouble").textContent = trouble;
      if (response.ok) draw(terminal, JSON.parse(body));
    });
  }
  drawn = body;
  return trouble;
}

// The element comes when the run has a session, which may be after the page has loaded.
async function watch() {
  const terminal = document.querySelector("#session[open] #terminal");
  const trouble = terminal && (await frame(terminal).catch((error) => error));
  setTimeout(watch, trouble ? RETRY_MS : FRAME_MS);
}

if (document.querySelector("main").dataset.thread) watch();
