// Everything from the server or the user is set as text, never as markup.
const STEP_MS = 140;
const $ = (selector, within = document) => within.querySelector(selector);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

async function call(path, options = {}) {
  const key = $("#key").value.trim();
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  if (response.status === 401) $("#key-field").hidden = false;
  const body = await response.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered ${response.status}.`);
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = ""; ; ) {
    const { value, done } = await reader.read();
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
  constructor(points, role) {
    const root = $("#side").content.firstElementChild.cloneNode(true);
    [this.select, this.canvas, this.status, this.answer] = ["select", ".canvas", ".status", ".answer"].map(
      (selector) => $(selector, root),
    );
    this.points = points;
    for (const point of points) {
      const marks = [...point.roles, ...(point.confirmed ? [] : ["unconfirmed"])].join(", ");
      const textContent = marks ? `${marks}: ${point.label}` : point.label;
      this.select.append(element("option", { textContent, selected: point.roles.includes(role) }));
    }
    this.select.onchange = () => {
      const { name, quality, latency_s, verdict, confirmed, margin } = this.point;
      const within = confirmed ? ` within ${Number((100 * margin).toPrecision(3))} points` : "";
      const latency = `${Number((1000 * latency_s).toPrecision(3))} ms`;
      $(".evidence", root).textContent = `${name} in the sweep: quality ${quality.toFixed(3)}, ${latency}, ${verdict}${within}`;
    };
    this.select.onchange();
    $("#sides").append(root);
  }

  get point() {
    return this.points[this.select.selectedIndex];
  }

  // The stream is read as fast as it comes and drawn at its own pace, so the time shown is the real one.
  async run(prompt, attributes, signal) {
    let before = Array(this.point.recipe.length).fill(null);
    let drawn = Promise.resolve();
    const queue = (work, pause) => {
      drawn = drawn.then(() => signal.aborted || (work(), pause && $("#slow").checked && sleep(STEP_MS)));
    };
    this.answer.textContent = "";
    this.report("Waiting");
    queue(() => this.draw({ tokens: before, settled: 0 }, before), true);
    const request = { model: this.point.name, prompt, stream: true, canvas: true };
    if (wholePrompts) request.apply_prompt = false;
    if (this.point.attributes) request.attributes = attributes;
    const began = performance.now();
    try {
      const response = await call("v1/completions", { method: "POST", body: JSON.stringify(request), signal });
      for await (const { choices, maskfront } of chunksOf(response)) {
        const [{ text, canvas, finish_reason }] = choices;
        const took = Math.round(performance.now() - began);
        queue(() => {
          this.draw(canvas, finish_reason ? canvas.tokens : before);
          before = canvas.tokens;
          this.answer.append(text);
          if (!finish_reason) return this.report(`Step ${canvas.step}`);
          const { steps, passes, confirmed } = maskfront;
          this.report(`Done in ${steps} steps, ${passes} passes, ${took} ms${confirmed ? "" : " (unconfirmed)"}`);
        }, true);
      }
    } catch (error) {
      queue(() => this.report(error.message, true));
    }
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

let sides = [];
let wholePrompts = false; // One box cannot fill a template of several fields.
let running = new AbortController();

async function open() {
  $("#problem").textContent = "";
  try {
    const [{ id, maskfront: model }] = (await (await call("v1/models")).json()).data;
    $("#about").textContent = [id, model.version && `version ${model.version}`, model.dtype].filter(Boolean).join(" · ");
    $("#prompt").value ||= model.example;
    wholePrompts = model.prompt?.fields.length > 1;
    const targets = Object.assign({}, ...model.front.map((point) => point.attributes));
    $("#attributes").replaceChildren(
      ...Object.entries(targets).map(([name, value]) => {
        const label = element("label", { textContent: name });
        label.append(element("input", { name, value }));
        return label;
      }),
    );
    $("#sides").replaceChildren();
    const keepsBaseline = model.roles.includes("baseline");
    sides = ["baseline", keepsBaseline ? "fastest" : "recommended"].map((role) => new Side(model.front, role));
    $("#run").disabled = false;
  } catch (error) {
    $("#problem").textContent = error.message;
  }
}

$("#key").onchange = () => sides.length || open();
$("#prompt").onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && $("#run").click();
$("#ask").onsubmit = (event) => {
  event.preventDefault();
  running.abort();
  running = new AbortController();
  const given = [...$("#attributes").querySelectorAll("input")].filter(({ value }) => value.trim());
  const attributes = given.length ? Object.fromEntries(given.map(({ name, value }) => [name, value.trim()])) : null;
  for (const side of sides) side.run($("#prompt").value, attributes, running.signal);
};
open();
