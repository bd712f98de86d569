// Everything from the server or the user is set as text, never as markup.
const [STEP_MS, POLL_MS] = [140, 5000];
const UNREACHABLE = "The server cannot be reached. Check that `maskfront serve` is still running.";
const $ = (selector, within = document) => within.querySelector(selector);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const counted = (count, one, many) => `${count} ${count === 1 ? one : many}`;
const duration = (ms) => (ms < 999.5 ? `${Number(ms.toPrecision(3))} ms` : `${Number((ms / 1000).toPrecision(3))} s`);
const fail = (message) => () => Promise.reject(new Error(message));

let key = "";
let model = null; // What /v1/models last said of the served name.
let sides = [];

async function call(path, options = {}) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(key)); // A header cannot hold other characters.
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${bytes}` }) };
  const response = await fetch(path, { ...options, headers }).catch(fail(UNREACHABLE));
  if (response.ok) return response;
  if (response.status === 401) {
    askForKey(true);
    throw new Error(key ? "That key was not accepted." : "");
  }
  const message = (await response.json().catch(() => null))?.error?.message;
  throw new Error(message ? message[0].toUpperCase() + message.slice(1) : `The server answered ${response.status}.`);
}

function askForKey(isNeeded) {
  $("#unlock").hidden = !isNeeded;
  $("main").hidden = isNeeded;
  if (!isNeeded) return;
  $("#key").focus();
  $("#key").select();
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = ""; ; ) {
    const { value, done } = await reader.read().catch(fail("The connection to the server was lost."));
    if (done) throw new Error("The server ended the stream early.");
    const events = (pending + value).split("\n\n");
    pending = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}

class Side {
  constructor(role) {
    const root = $("#side").content.firstElementChild.cloneNode(true);
    const parts = ["select", ".evidence", ".canvas", ".status", ".answer"];
    [this.select, this.evidence, this.canvas, this.status, this.answer] = parts.map((part) => $(part, root));
    this.points = model.front;
    for (const point of this.points) {
      const marks = [...point.roles, ...(point.confirmed ? [] : ["unconfirmed"])].join(", ");
      const textContent = marks ? `${point.label} · ${marks}` : point.label;
      this.select.append(element("option", { textContent, selected: point.roles.includes(role) }));
    }
    this.role = role;
    this.select.addEventListener("change", () => {
      this.role = this.point.roles[0] ?? role;
      this.reset();
    });
    this.reset();
    $("#sides").append(root);
  }

  get point() {
    return this.points[this.select.selectedIndex];
  }

  // Ends a run that is under way, and shows the chosen recipe with nothing decoded.
  reset() {
    this.running?.abort();
    this.running = null;
    const { name, quality, latency_s, verdict, confirmed, margin, roles, recipe } = this.point;
    const within = confirmed ? ` within ${Number((100 * margin).toPrecision(3))} points` : "";
    const standing = roles.includes("baseline") ? "the baseline" : verdict + within;
    this.evidence.textContent = `${name} in the sweep: quality ${quality.toFixed(3)}, ${duration(1000 * latency_s)}, ${standing}`;
    const masks = Array(recipe.length).fill(null);
    this.draw({ tokens: masks, settled: 0 }, masks);
    this.answer.textContent = "";
    this.report("");
  }

  // The stream is read as fast as it comes and drawn at its own pace, so the time shown is the real one.
  async run(prompt, attributes) {
    this.reset();
    this.report("Waiting");
    const { signal } = (this.running = new AbortController());
    let before = Array(this.point.recipe.length).fill(null);
    let drawn = Promise.resolve();
    const queue = (work) => {
      drawn = drawn.then(() => $("#slow").checked && sleep(STEP_MS)).then(() => signal.aborted || work());
    };
    const request = { model: this.point.name, prompt, stream: true, canvas: true };
    if (model.prompt?.fields.length > 1) request.apply_prompt = false; // One box cannot fill several fields.
    if (this.point.attributes) request.attributes = attributes;
    const began = performance.now();
    try {
      const response = await call("v1/completions", { method: "POST", body: JSON.stringify(request), signal });
      for await (const { choices, maskfront } of chunksOf(response)) {
        const [{ text, canvas, finish_reason }] = choices;
        const took = duration(performance.now() - began);
        queue(() => {
          this.draw(canvas, finish_reason ? canvas.tokens : before);
          before = canvas.tokens;
          this.answer.append(text);
          if (!finish_reason) return this.report(`Step ${canvas.step}`);
          const work = `${counted(maskfront.steps, "step", "steps")}, ${counted(maskfront.passes, "pass", "passes")}`;
          this.report(`Done in ${work}, ${took}${maskfront.confirmed ? "" : " (unconfirmed)"}`);
        });
      }
    } catch (error) {
      queue(() => this.report(error.message, true));
    }
    await drawn;
    if (!signal.aborted) this.running = null;
  }

  draw({ tokens, settled }, before) {
    const spans = tokens.map((token, at) => {
      const gone = token === null && before[at] !== null;
      const fresh = token !== null && token !== before[at];
      const state = gone ? "revoked" : token === null ? "masked" : fresh ? "new" : at < settled ? "settled" : "open";
      return element("span", { className: `token ${state}`, textContent: gone ? before[at] : (token ?? "░") });
    });
    this.canvas.replaceChildren(...spans);
  }

  report(text, failed = false) {
    this.status.textContent = text;
    this.status.classList.toggle("failed", failed);
  }
}

// Reads what is served now, which changes when an alias moves. Returns whether the server answered.
async function refresh() {
  try {
    const [{ id, maskfront: served }] = (await (await call("v1/models")).json()).data;
    $("#problem").textContent = "";
    askForKey(false);
    const identity = (one) => JSON.stringify([one?.version, one?.front]);
    if (identity(served) !== identity(model)) show(id, served);
    return true;
  } catch (error) {
    $("#problem").textContent = error.message;
    return false;
  }
}

function show(name, served) {
  const version = served.version && `version ${served.version}`;
  $("#news").textContent = model ? `The server now has ${version ?? "another sweep"}, and these are its recipes.` : "";
  $("#about").textContent = ["", ...[name, version, served.dtype].filter(Boolean)].join(" · ");
  if ($("#prompt").value === (model?.example ?? "")) $("#prompt").value = served.example;
  const typed = typedAttributes();
  const targets = Object.assign({}, ...served.front.map((point) => point.attributes));
  $("#attributes").replaceChildren(
    ...Object.entries(targets).map(([name, value]) => {
      const label = element("label", { textContent: name });
      label.append(element("input", { name, value: typed?.[name] ?? value }));
      return label;
    }),
  );
  const usual = ["baseline", served.roles.includes("baseline") ? "fastest" : "recommended"];
  const roles = usual.map((role, index) => sides[index]?.role ?? role);
  for (const side of sides) side.reset();
  $("#sides").replaceChildren();
  model = served;
  sides = roles.map((role) => new Side(role));
}

function typedAttributes() {
  const given = [...$("#attributes").querySelectorAll("input")].filter(({ value }) => value.trim());
  return given.length ? Object.fromEntries(given.map(({ name, value }) => [name, value.trim()])) : null;
}

$("#unlock").addEventListener("submit", async (event) => {
  event.preventDefault();
  key = $("#key").value.trim();
  if (await refresh()) $("#prompt").focus();
});
$("#prompt").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("#run").click();
});
$("#ask").addEventListener("submit", async (event) => {
  event.preventDefault();
  $("#news").textContent = "";
  if (await refresh()) for (const side of sides) side.run($("#prompt").value, typedAttributes());
});
setInterval(() => {
  if (!document.hidden && $("#unlock").hidden && !sides.some((side) => side.running)) refresh();
}, POLL_MS);
refresh();
