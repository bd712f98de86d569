// Steps through the selected trial's decode, beside the baseline's. Tokens are only ever set as text.
(() => {
  const source = document.getElementById("replay-decodes");
  if (!source) return;
  const decodes = JSON.parse(source.textContent);
  const [holder, template, slider, play, back, next] = ["lanes", "lane", "slider", "play", "back", "next"].map(
    (name) => document.getElementById(`replay-${name}`),
  );
  const buttons = document.querySelectorAll("button.replay");
  let [lanes, last, timer] = [[], 0, null];

  class Lane {
    constructor(trial, title) {
      const root = holder.appendChild(template.content.firstElementChild.cloneNode(true));
      root.querySelector("h3").textContent = title;
      this.steps = decodes[trial].steps;
      this.status = root.querySelector("output");
      this.cells = Array.from({ length: decodes[trial].length }, () => document.createElement("span"));
      root.querySelector(".canvas").append(...this.cells);
    }

    show(step) {
      const { steps, cells } = this;
      const texts = cells.map(() => null);
      const apply = (changes) => changes.forEach(([position, text]) => (texts[position] = text));
      steps.slice(0, Math.max(step - 1, 0)).forEach(apply);
      const before = [...texts];
      apply(steps[step - 1] ?? []);

      const tally = { committed: 0, revoked: 0, replaced: 0, settled: 0, masked: 0 };
      cells.forEach((cell, position) => {
        const [old, now] = [before[position], texts[position]];
        const state = stateOf(old, now);
        tally[state] += 1;
        cell.className = `token ${state}`;
        cell.textContent = (now ?? old ?? "").replaceAll("\n", "↵");
        cell.title = state === "replaced" ? `Position ${position}, was: ${old}` : `Position ${position}`;
      });
      const acts = ["committed", "revoked", "replaced"].filter((act) => tally[act]);
      const summary = acts.map((act) => `${tally[act]} ${act}`).join(", ") || (step ? "no change" : "all masked");
      const done = `Done in ${steps.length} ${steps.length === 1 ? "step" : "steps"}`;
      this.status.textContent = step > steps.length ? done : `Step ${step} of ${steps.length}: ${summary}`;
    }
  }

  function stateOf(old, now) {
    if (now === null) return old === null ? "masked" : "revoked";
    if (old === null) return "committed";
    return old === now ? "settled" : "replaced";
  }

  function show(step) {
    slider.value = step; // It keeps the step within bounds.
    for (const lane of lanes) lane.show(slider.valueAsNumber);
  }

  function stop() {
    clearInterval(timer);
    timer = null;
    play.textContent = "Play";
  }

  function start() {
    stop();
    if (slider.valueAsNumber === last) show(0);
    play.textContent = "Pause";
    const advance = () => {
      show(slider.valueAsNumber + 1);
      if (slider.valueAsNumber === last) stop();
    };
    timer = setInterval(advance, Math.min(450, Math.max(60, 12000 / last)));
  }

  function move(by) {
    stop();
    show(slider.valueAsNumber + by);
  }

  // Only finalists have a stored decode. For another trial, the lanes stay as they are.
  addEventListener("selected", ({ detail: { trial, cards } }) => {
    for (const button of buttons) button.hidden = !(trial in decodes);
    if (!(trial in decodes) && lanes.length) return;
    const baseline = Number(source.dataset.baseline);
    const shown = new Set([trial in decodes ? trial : Number(source.dataset.first), baseline]);
    holder.replaceChildren();
    lanes = [...shown]
      .filter((one) => one in decodes)
      .map((one) => new Lane(one, `${one === baseline ? "The baseline" : `Trial ${one}`}, ${cards[one].label}`));
    slider.max = last = Math.max(...lanes.map((lane) => lane.steps.length));
    stop();
    show(1);
  });
  for (const button of buttons) {
    button.addEventListener("click", () => {
      const section = source.closest("details");
      section.open = true;
      section.scrollIntoView({ block: "nearest" });
      play.focus({ preventScroll: true });
      show(0);
      start();
    });
  }
  play.addEventListener("click", () => (timer === null ? start() : stop()));
  back.addEventListener("click", () => move(-1));
  next.addEventListener("click", () => move(1));
  slider.addEventListener("input", () => move(0));
})();
