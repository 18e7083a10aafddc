// Keeps a page fresh, posts its forms in place and gives it keys. The server renders all markup.
"use strict";

const main = document.querySelector("#main");
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const atEnd = () => innerHeight + scrollY > document.body.scrollHeight - 120;
const toEnd = () => document.querySelector("#log") && scrollTo(0, document.body.scrollHeight);

// What the visitor has typed, picked, opened or focused stays as it is.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (fresh.matches(".uncertain[open]") && !old.matches(".uncertain")) old.open = true;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old.matches("textarea, [data-own]")) return;
  const kept = new Set([...fresh.children].map(keyOf));
  [...old.children].filter((child) => keyOf(child) && !kept.has(keyOf(child))).forEach((child) => child.remove());
  let place = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const fits = (node) => node && node.nodeName === child.nodeName && keyOf(node) === keyOf(child);
    const twin = keyOf(child) ? [...old.children].find(fits) : fits(place) && place;
    while (twin && place !== twin && place && !keyOf(place)) {
      const passed = place;
      place = place.nextSibling;
      passed.remove();
    }
    if (twin) morph(twin, child);
    if (twin && twin === place) place = place.nextSibling;
    else old.insertBefore(twin || child, place);
  }
  while (place) {
    const passed = place;
    place = place.nextSibling;
    passed.remove();
  }
}

// A form's `id` property would be its field of that name.
function keyOf(node) {
  return node.getAttribute?.("id") ?? "";
}

const STEADY = 700;
let steadyFrom = 0;

function show(page) {
  const places = () => new Map([...main.querySelectorAll(".request .answers")].map((it) => [it, it.getBoundingClientRect().top]));
  const [before, follows] = [places(), atEnd()];
  morph(main, page.querySelector("#main"));
  document.title = page.title;
  if (follows) toEnd();
  // A click that was aimed at one request must not land on another that has taken its place.
  const hasMoved = [...places()].some(([it, top]) => before.size && Math.abs(top - (before.get(it) ?? top)) > 20);
  const isGone = [...before.keys()].some((it) => !it.isConnected);
  if (hasMoved || isGone) steadyFrom = Date.now() + STEADY;
}

let loading = false;
let stale = false;

async function refresh() {
  stale = loading;
  if (loading) return;
  loading = true;
  try {
    const response = await fetch(location.href);
    if (response.redirected) location.assign(response.url);
    else if (response.ok) show(parse(await response.text()));
  } catch {
    // The stream says that the service is away.
  }
  loading = false;
  if (stale) refresh();
}

let stream;

// A hidden tab lets go, since a browser has only a few connections for each host.
function follow() {
  stream?.close();
  if (!main?.dataset.live || document.hidden) return;
  const away = document.querySelector("#away");
  stream = new EventSource(main.dataset.live);
  stream.onopen = () => (away.hidden = true);
  stream.onerror = () => {
    away.hidden = false;
    if (stream.readyState === EventSource.CLOSED) refresh().then(() => setTimeout(follow, 2000));
  };
  stream.addEventListener("changed", refresh);
  stream.addEventListener("draft", ({ data }) => {
    const [{ run, text }, follows] = [JSON.parse(data), atEnd()];
    const draft = main.querySelector(`[data-draft="${CSS.escape(run)}"] [data-own]`);
    if (draft) draft.textContent = text;
    if (follows) toEnd();
  });
}

let toastTimer;

function complain(words) {
  const toast = document.querySelector("#toast");
  [toast.textContent, toast.hidden] = [words, false];
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), 8000);
}

const posting = new WeakSet();

async function post(event) {
  const form = event.target;
  if (form.method !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  if (posting.has(form)) return;
  if (form.closest(".request, table") && Date.now() < steadyFrom) return complain("The page has just moved. Look, and try again.");
  posting.add(form);
  try {
    const body = new URLSearchParams(new FormData(form, event.submitter));
    const response = await fetch(form.action, { method: "POST", body });
    const page = parse(await response.text());
    if (!response.ok) return complain(page.querySelector("#problem")?.textContent ?? response.statusText);
    const to = new URL(response.url);
    if (to.pathname + to.search !== location.pathname + location.search) return location.assign(to);
    form.reset();
    document.querySelector("#toast").hidden = true;
    show(page);
    if (form.matches(".composer")) toEnd();
    else steadyFrom = Date.now() + STEADY;
  } catch {
    complain("The service did not answer. Look whether this was taken before you send it again.");
  } finally {
    posting.delete(form);
  }
}

function press(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches(".composer textarea") && key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    return target.form.requestSubmit(target.form.querySelector("[data-send]"));
  }
  const card = target.closest(".request");
  if (key === "Escape") return card?.focus();
  if (target.matches("input:not([type=checkbox]), textarea, select")) return;
  const cards = [...main.querySelectorAll(".request")];
  const step = { j: 1, k: -1 }[key];
  if (step) return cards[card ? cards.indexOf(card) + step : 0]?.focus();
  const control = card?.querySelector(key === "x" ? "[type=checkbox]" : `[data-key="${CSS.escape(key)}"]`);
  if (!control || event.repeat) return;
  event.preventDefault();
  if (control.name === "note") control.focus();
  else control.click();
}

if (main) {
  main.addEventListener("submit", post);
  document.addEventListener("keydown", press);
  document.addEventListener("visibilitychange", follow);
  // For the ages on it.
  if (main.dataset.live) setInterval(() => document.hidden || refresh(), 15000);
  follow();
  toEnd();
}
