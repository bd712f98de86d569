// Draws each `.plot` from the JSON inside it, once it is shown. `plots.py` describes that JSON.
// A click on a trial's point sends the event `pick`, and the event `selected` moves the ring.
(() => {
  const CONFIG = {
    displaylogo: false,
    // Named one by one, so that a later plotly cannot add a button that sends the data anywhere.
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
  };
  const AXIS = {
    gridcolor: "var(--rule)",
    linecolor: "var(--edge)",
    zerolinecolor: "var(--faint)",
    showline: true,
    zeroline: false,
    automargin: true,
  };
  const DIRECTIONS = [[1, -1], [1, 0], [1, 1], [-1, -1], [-1, 0], [-1, 1], [0, -1], [0, 1]];
  const DISTANCES = [11, 20, 32, 47, 65];
  const isTouch = matchMedia("(pointer: coarse)").matches;
  let selected = null;

  // plotly does not read CSS variables, so each colour is replaced by its value in the present scheme.
  function themed(figure) {
    const style = getComputedStyle(document.documentElement);
    const colour = (key, value) => {
      const name = /color$/.test(key) && /^var\((--[\w-]+)\)$/.exec(value)?.[1];
      return name ? style.getPropertyValue(name).trim() : value;
    };
    return JSON.parse(JSON.stringify(figure, colour));
  }

  function shape(tag, attributes) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  }

  const unescaped = (text) => text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const around = ([x, y], across, down = across) => ({ left: x - across, right: x + across, top: y - down, bottom: y + down });

  class Plot {
    constructor(element) {
      this.element = element;
      this.figure = JSON.parse(element.querySelector("script").textContent);
      this.marks = shape("svg", { class: "marks", "aria-hidden": true });
      this.only = null; // The series that the legend singles out.
      this.width = 0;
      this.addLegend();
      new ResizeObserver(() => element.clientWidth !== this.width && this.draw()).observe(element);
    }

    // plotly's own legend takes its room from the plot, and with many series takes most of it.
    addLegend() {
      const named = this.figure.data.filter((trace) => trace.name && trace.showlegend !== false);
      if (this.figure.layout.showlegend === false || named.length < 2) return;
      const legend = Object.assign(document.createElement("div"), { className: "series" });
      for (const { name, type, mode, marker, line } of named) {
        const [button, symbol] = ["button", "i"].map((tag) => document.createElement(tag));
        symbol.className = mode === "lines" ? "line" : type === "bar" ? "square" : (marker?.symbol ?? "circle");
        symbol.style.color = marker?.color ?? line?.color;
        button.append(symbol, unescaped(name));
        button.setAttribute("aria-pressed", false);
        button.addEventListener("click", () => {
          this.only = this.only === name ? null : name;
          for (const one of legend.children) one.setAttribute("aria-pressed", one === button && this.only !== null);
          this.draw();
        });
        legend.append(button);
      }
      this.element.after(legend);
    }

    isShown(name) {
      return this.only === null || this.only === name;
    }

    async draw() {
      const { element, figure } = this;
      this.width = element.clientWidth;
      if (!this.width) return;
      const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: "var(--muted)" };
      const layout = {
        font,
        margin: { l: 48, r: 8, t: 8, b: 42 },
        paper_bgcolor: "var(--paper)",
        plot_bgcolor: "var(--paper)",
        hovermode: "closest",
        hoverlabel: { align: "left", bgcolor: "var(--paper)", bordercolor: "var(--edge)", font: { ...font, color: "var(--ink)" } },
        dragmode: isTouch ? false : "zoom", // On a phone, a drag scrolls the page.
        modebar: { orientation: "v" },
        ...figure.layout,
        xaxis: { ...AXIS, ...figure.layout.xaxis },
        yaxis: { ...AXIS, ...figure.layout.yaxis },
        showlegend: false,
        width: this.width,
        height: element.clientHeight,
      };
      const data = figure.data.map((trace) => (this.isShown(trace.name) ? trace : { ...trace, opacity: 0.1, hoverinfo: "skip" }));
      const isNew = !element.layout;
      await Plotly.react(element, themed(data), themed(layout), { ...CONFIG, displayModeBar: !isTouch && "hover" });
      if (isNew) {
        element.querySelector(".main-svg").after(this.marks); // Over the points, and under the tooltips.
        element.on("plotly_afterplot", () => this.mark());
        element.on("plotly_click", ({ points: [{ curveNumber, pointNumber }] }) => {
          const detail = figure.data[curveNumber].trials?.[pointNumber];
          if (detail !== undefined) element.dispatchEvent(new CustomEvent("pick", { detail, bubbles: true }));
        });
      }
      this.mark();
    }

    // Draws the labels, and a ring on the selected trial.
    mark() {
      if (!this.marks.isConnected || !this.element.clientWidth) return;
      const [own, inner] = [this.element, this.element.querySelector(".nsewdrag")].map((one) => one.getBoundingClientRect());
      const area = { left: inner.left - own.left, right: inner.right - own.left, top: inner.top - own.top, bottom: inner.bottom - own.top };
      const { xaxis, yaxis } = this.element.layout;
      const share = (value, { type, range: [low, high] }) => ((type === "log" ? Math.log10(value) : value) - low) / (high - low);
      const pixel = (x, y) => [area.left + share(x, xaxis) * inner.width, area.bottom - share(y, yaxis) * inner.height];
      const isInside = (place) => overlap(around(place, 0.5), area);

      this.marks.replaceChildren();
      const taken = [];
      const levels = [...(yaxis.zeroline ? [0] : []), ...(this.figure.layout.shapes ?? []).map((one) => one.y0)];
      const lines = levels.map((level) => pixel(1, level)[1]).map((y) => ({ ...area, top: y, bottom: y }));
      for (const trace of this.figure.data.filter((one) => one.trials && this.isShown(one.name))) {
        trace.trials.forEach((trial, index) => {
          const [x, y] = [trace.x[index], trace.y[index]];
          const place = pixel(x, y);
          if (!isInside(place)) return;
          if (trial === selected) this.marks.append(shape("circle", { cx: place[0], cy: place[1], r: 10 }));
          const [top, bottom] = [y + (trace.error_y?.array[index] ?? 0), y - (trace.error_y?.arrayminus[index] ?? 0)].map((end) => pixel(x, end)[1]);
          taken.push(around(place, 7), { ...around(place, 1), top, bottom });
        });
      }
      for (const { x, y, series, texts } of this.figure.labels ?? []) {
        if (this.isShown(series) && isInside(pixel(x, y))) this.label(texts, pixel(x, y), area, taken, lines);
      }
    }

    // Puts the first text that fits in the nearest free place. Only in a crowd may its line cross other points.
    // A label that fits nowhere is left out.
    label(texts, [x, y], area, taken, lines) {
      const text = shape("text", { "dominant-baseline": "central" });
      this.marks.append(text);
      for (const [words, mayCross] of [false, true].flatMap((mayCross) => texts.map((words) => [words, mayCross]))) {
        text.textContent = unescaped(words);
        const half = text.getComputedTextLength() / 2 + 2;
        for (const distance of DISTANCES) {
          for (const [across, down] of DIRECTIONS) {
            const end = [x + across * distance, y + down * distance];
            const box = around([end[0] + across * half, end[1] + (across ? 0 : down * 8)], half, 8);
            const fits = box.left > area.left && box.right < area.right && box.top > area.top && box.bottom < area.bottom;
            if (!fits || [...taken, ...lines].some((other) => overlap(box, other))) continue;
            const leader = Array.from({ length: (distance - 11) / 3 }, (_, n) => around([end[0] - 3 * n * across, end[1] - 3 * n * down], 2));
            if (!mayCross && leader.some((part) => taken.some((other) => overlap(part, other)))) continue;
            text.setAttribute("x", box.left + 2);
            text.setAttribute("y", box.top + 8);
            const start = 8 / Math.hypot(across, down);
            if (distance > DISTANCES[0]) text.before(shape("line", { x1: x + across * start, y1: y + down * start, x2: end[0], y2: end[1] }));
            taken.push(box);
            return;
          }
        }
      }
      text.remove();
    }
  }

  const plots = [...document.querySelectorAll(".plot")].map((element) => new Plot(element));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plots.forEach((plot) => plot.draw()));
  addEventListener("selected", ({ detail }) => {
    selected = detail.trial;
    plots.forEach((plot) => plot.mark());
  });
})();
