// Sends a live page's forms without leaving the page, so that no other draft on it is lost.
// Each form carries a one-time key, by which the server carries out only the first of two copies.

const PATIENCE_MS = 20000;
const SHOWN_MS = 4000;
// A second press this soon after the first is the same wish, so it gets the same key.
const SAME_PRESS_MS = 1500;
const UNSURE = "No answer came from the gateway. Send it again: it will not be done twice.";

const toast = document.querySelector("#toast");
const sending = new WeakSet();
const renewals = new WeakMap();
let hiding;

export function tell(text, isProblem = true) {
  clearTimeout(hiding);
  const words = toast.firstElementChild;
  toast.className = text ? `notice ${isProblem ? "bad" : "done"}` : "";
  if (text && isProblem) words.setAttribute("role", "alert");
  else words.removeAttribute("role");
  if (words.textContent !== text) words.textContent = text;
  if (!isProblem) hiding = setTimeout(() => tell(""), SHOWN_MS);
}

function renewKey(form) {
  form.elements.once.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
}

function whyTooLong(form) {
  for (const box of form.querySelectorAll("[data-limit]")) {
    const counts = [[...box.value.trim()].length, Number(box.dataset.limit)];
    if (counts[0] <= counts[1]) continue;
    const [length, limit] = counts.map((count) => count.toLocaleString("en"));
    return `Nothing was sent: the text has ${length} characters, and the limit is ${limit}.`;
  }
}

async function post(address, body) {
  const headers = { Accept: "application/json" };
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const answer = await (await fetch(address, { method: "POST", body, headers, signal })).json();
  if (!answer.confirm || !confirm(answer.confirm)) return answer;
  body.set("confirmed", "yes");
  return post(address, body);
}

async function send(form, button) {
  const body = new URLSearchParams(new FormData(form));
  if (button?.name) body.set(button.name, button.value);
  const typed = form.elements.text?.value;
  clearTimeout(renewals.get(form));
  const address = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const answer = await post(address, body).catch(() => ({ error: UNSURE }));
  if (answer.confirm) return;
  if (answer.error) return tell(answer.error);
  renewals.set(form, setTimeout(() => renewKey(form), SAME_PRESS_MS));
  // What was typed while it was on its way stays.
  if (typed && form.elements.text.value === typed) form.elements.text.value = "";
  if ("follow" in form.dataset) history.replaceState(null, "", answer.next);
  const done = form.dataset.done ?? "Done.";
  tell(answer.repeated ? `${done} The second copy was ignored.` : done, false);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.elements.once) return;
  const problem = whyTooLong(form);
  const isLive = form.closest("main[data-stream]");
  if (!isLive && !problem) return;
  event.preventDefault();
  if (sending.has(form)) return;
  tell(problem ?? "");
  if (problem || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  sending.add(form);
  await send(form, event.submitter);
  sending.delete(form);
  document.dispatchEvent(new Event("outdated"));
});

// The second click of a double click, or a key held down, may meet another button than the first.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form button")) event.preventDefault();
});
document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.matches("button")) event.preventDefault();
});

toast.querySelector("button").addEventListener("click", () => tell(""));
