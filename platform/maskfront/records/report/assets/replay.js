// Steps through one decode. Tokens are only ever set as `textContent`.
(() => {
  const source = document.getElementById("replay-changes");
  if (!source) return;
  const { length, steps } = JSON.parse(source.textContent);
  const [canvas, slider, status, play, back, next] = ["canvas", "slider", "status", "play", "back", "next"].map(
    (name) => document.getElementById(`replay-${name}`),
  );
  const cells = Array.from({ length }, () => canvas.appendChild(document.createElement("span")));
  const pause = Math.min(600, Math.max(60, 12000 / steps.length));
  let timer = null;

  function show(step) {
    const texts = Array(length).fill(null);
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
    status.textContent = `Step ${step} of ${steps.length}: ${summary}`;
    slider.value = step;
  }

  function stateOf(old, now) {
    if (now === null) return old === null ? "masked" : "revoked";
    if (old === null) return "committed";
    return old === now ? "settled" : "replaced";
  }

  function stop() {
    clearInterval(timer);
    timer = null;
    play.textContent = "Play";
  }

  function start() {
    if (slider.valueAsNumber === steps.length) show(0);
    play.textContent = "Pause";
    timer = setInterval(() => {
      show(Math.min(slider.valueAsNumber + 1, steps.length));
      if (slider.valueAsNumber === steps.length) stop();
    }, pause);
  }

  function move(by) {
    stop();
    show(Math.min(Math.max(slider.valueAsNumber + by, 0), steps.length));
  }

  play.addEventListener("click", () => (timer === null ? start() : stop()));
  back.addEventListener("click", () => move(-1));
  next.addEventListener("click", () => move(1));
  slider.addEventListener("input", () => move(0));
  show(Math.min(1, steps.length));
})();
