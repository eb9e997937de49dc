// The page for labelling. Rows are fetched ahead and answers are sent behind, so a click never waits for the server.
// The user's text reaches the page only as textContent.

{% include "label_outbox.js" %}


const POLL_MS = 700;
const RENEW_MS = 60000;  // A hold on rows lapses, so an open page renews its own.
const EMPTY_MS = 3000;
const LOW_ROWS = 4;
const KEPT_STEPS = 100, KEPT_SKIPS = 1000;
const DOUBLE_TAP_MS = 350;
const KEYS = [..."1234567890"];

const $ = id => document.getElementById(id);
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const say = (id, text) => {
  if ($(id).textContent !== text) $(id).textContent = text;
};
const warn = (id, text) => {
  say(id, text);
  $(id).hidden = !text;
};

const scope = document.querySelector("main").dataset.scope;
const site = new URLSearchParams(location.search).get("site");
const sessionKey = `tlstream:${scope}:session:${site}`;
// A tab is one person. What it has done, and the rows that it holds, outlive a reload.
const session = JSON.parse(sessionStorage.getItem(sessionKey)) ?? {
  holder: crypto.getRandomValues(new Uint32Array(4)).join("-"),
  form: null, queue: [], steps: [], skipped: [], mine: 0,
};
const outbox = new Outbox(scope, showSaved, takeBack);
let fetching = false, fetchedAt = 0, whyNoRow = "", resting = false, shownRow, shownForm, shortcuts = {};

// What a person can do

function answer(values, newClass = false) {
  const row = session.queue[0];
  if (!row) return;
  post(row, values, newClass);
  if (newClass) session.form.classes.push(values[0]);
  session.mine += 1;
  advance({row, values});
}

function skip() {
  const row = session.queue[0];
  if (!row) return;
  session.skipped = [...session.skipped, row.id].slice(-KEPT_SKIPS);
  advance({row});
}

function undo() {
  const step = session.steps.pop();
  if (!step) return;
  if (step.values) {
    post(step.row, step.values.map(() => null));
    session.mine -= 1;
  }
  session.skipped = session.skipped.filter(id => id !== step.row.id);
  session.queue = [step.row, ...session.queue.filter(row => row.row !== step.row.row)];
  warn("problem", "");
  show();
}

function advance(step) {
  session.queue.shift();
  session.steps = [...session.steps, step].slice(-KEPT_STEPS);
  warn("problem", "");
  show();
  if (session.queue.length <= LOW_ROWS) fetchRows();
}

function post(row, values, newClass) {
  const {id, labels} = session.form;
  const record = Object.fromEntries([["row", row.row], [id, row.id], ...labels.map((name, n) => [name, values[n]])]);
  outbox.put({row: row.row, id: row.id, record, newClass});
}

function takeBack(entry, why) {
  const step = session.steps.findLast(step => step.row.row === entry.row && step.values);
  if (step) session.mine -= 1;
  session.steps = session.steps.filter(other => other !== step);
  show();
  warn("problem", `The answer for ${entry.id} was not saved: ${why}`);
}

function submit(event) {
  event.preventDefault();
  const values = [...$("fields").querySelectorAll("input")].map(input => input.value.trim());
  const {classes} = session.form;
  if (!values.every(Boolean)) return;
  if (!classes) return answer(values.map(Number));
  const known = [name => name === values[0], name => name.toLowerCase() === values[0].toLowerCase()]
    .map(test => classes.find(test)).find(Boolean);
  if (known) return answer([known]);
  if (event.currentTarget === $("add")) return answer(values, true);
  warn("problem", `There is no class “${values[0]}” yet.`);
  $("add").hidden = false;
}

// The second half of a double click would land on the next row, unread. A mouse counts its clicks. Phones do not
// agree on counting taps, so after one the buttons rest for a moment.
function clicked(action) {
  return event => {
    const tapped = event.detail > 0 && (event.pointerType === "touch" || matchMedia("(pointer: coarse)").matches);
    if (tapped ? resting : event.detail > 1) return;
    action();
    if (!tapped) return;
    rest(true);
    setTimeout(() => rest(false), DOUBLE_TAP_MS);
  };
}

function rest(now) {
  resting = now;
  document.querySelectorAll("button").forEach(button => button.setAttribute("aria-disabled", now));
}

function pressed(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase(), field = event.target.type;
  if (key === "escape") event.target.blur();
  if (event.repeat && key === "enter") event.preventDefault();
  // A number has no letter but its exponent's, so the moves work in that field too.
  const action = field === "text" ? null : {s: skip, u: undo, n: openField, ...shortcuts}[key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action();
}

function openField() {
  $("typed").hidden = false;
  $("fields").querySelector("input")?.focus();
}

// What the page shows

function show() {
  sessionStorage.setItem(sessionKey, JSON.stringify(session));
  const row = session.queue[0], last = session.steps.at(-1);
  const skips = session.skipped.length ? ", apart from those that you skipped" : "";
  const none = fetching || !fetchedAt ? "Finding a row…" : `No row is waiting for a label${skips}.`;
  say("row", row ? `${session.form.id} ${row.id}` : whyNoRow || none);
  say("mine", session.mine.toLocaleString("en"));
  say("last", last ? `${last.row.id}: ${last.values?.join(", ") ?? "skipped"}` : "");
  $("answer").hidden = $("skip").disabled = !row;
  $("undo").disabled = !last;
  showSaved();
  if (session.form) showForm(session.form);
  $("other").hidden = !row || !hasButtons(session.form);
  if (row?.row === shownRow) return;
  shownRow = row?.row;
  $("values").replaceChildren(...(row?.values ?? []).map(([name, value]) =>
    make("div", {}, make("dt", {}, name), make("dd", {className: value === null ? "note" : ""}, value ?? "empty"))));
  if ($("row").getBoundingClientRect().top < 0) $("row").scrollIntoView();
  $("typed").reset();
  $("add").hidden = true;
  if (row && !hasButtons(session.form)) return openField();
  $("typed").querySelector(":focus")?.blur();
  $("typed").hidden = true;
}

// Up to 40 buttons can be scanned. With fewer than two, the next class has to be typed.
const hasButtons = form => form.classes?.length >= 2 && form.classes.length <= 40;

function showForm(form) {
  const {labels, classes} = form, text = JSON.stringify([labels, classes]);
  if (text === shownForm) return;
  shownForm = text;
  say("question", `Your label for “${labels.join("” and “")}”`);
  const named = hasButtons(form) ? classes : [];
  // Classes that are digits are their own keys: "press 1 for 0" would be a trap.
  const keys = named.every(name => KEYS.includes(name)) ? named : named.some(name => /^[-+.\d]+$/.test(name)) ? [..."abcdefghij"] : KEYS;
  shortcuts = Object.fromEntries(named.slice(0, keys.length).map((name, n) => [keys[n], () => answer([name])]));
  $("classes").replaceChildren(...named.map((name, n) => make(
    "button", {value: name, ariaKeyShortcuts: keys[n], onclick: clicked(() => answer([name]))},
    keys[n] ? make("kbd", {ariaHidden: "true"}, keys[n].toUpperCase()) : "", name)));
  $("known").replaceChildren(...(classes ?? []).map(value => make("option", {value})));
  if ($("fields").children.length) return;
  for (const name of labels) {
    const input = make("input", {required: true, ariaLabel: name, placeholder: name, type: classes ? "text" : "number"});
    input.setAttribute(...(classes ? ["list", "known"] : ["step", "any"]));
    input.oninput = () => $("add").hidden = true;
    $("fields").append(input);
  }
}

function showSaved() {
  const unsent = outbox.keys.length;
  say("saved", unsent ? `${unsent} unsaved` : session.mine ? "all saved" : "");
  const kept = "Your answers are kept in this browser, and will be sent as soon as that is over.";
  warn("trouble", outbox.trouble && unsent ? `Not saved yet: ${outbox.trouble}. ${kept}` : "");
}

// What it fetches

async function fetchRows() {
  if (fetching) return;
  fetching = true;
  const stepsBefore = new Set(session.steps), unsent = outbox.entries;
  try {
    const exclude = [...session.skipped, ...unsent.map(entry => entry.id)];
    const {rows, ...form} = await call("label/rows", {holder: session.holder, exclude, site});
    // The row on show stays. A row that was dealt with while this was under way does not come back.
    const front = session.queue.filter((row, n) => n === 0 || unsent.some(entry => entry.row === row.row));
    const done = session.steps.filter(step => !stepsBefore.has(step)).map(step => step.row);
    const taken = new Set([...front, ...done, ...outbox.entries].map(row => row.row));
    session.queue = [...front, ...rows.filter(row => !taken.has(row.row))];
    // Buttons keep their places and keys when a class is added.
    session.form = {...form, classes: form.classes && [...new Set([...session.form?.classes ?? [], ...form.classes])]};
    whyNoRow = "";
  } catch (error) {
    whyNoRow = `No row can be shown: ${error.status ? error.message : "the server cannot be reached"}.`;
  }
  fetching = false;
  fetchedAt = Date.now();
  show();
}

async function follow() {
  for (;; await pause(POLL_MS)) {
    outbox.send();
    if (document.hidden) continue;
    if (Date.now() - fetchedAt > (session.queue.length > 1 ? RENEW_MS : EMPTY_MS)) fetchRows();
    // A server that is away shows as answers that are not yet saved.
    const progress = await call("label/progress").catch(() => null);
    if (!progress) continue;
    say("version", progress.version ? `version ${progress.version}` : "");
    say("labelled", progress.labelled.toLocaleString("en"));
    say("score", /\d/.test(progress.score) ? progress.score : "–");
    say("sentence", progress.sentence);
    warn("note", progress.note);
  }
}

$("skip").onclick = clicked(skip);
$("undo").onclick = clicked(undo);
$("other").onclick = openField;
$("typed").onsubmit = $("add").onclick = submit;
document.onkeydown = pressed;
show();
follow();
