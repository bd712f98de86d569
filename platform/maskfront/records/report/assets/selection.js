// Keeps the selected trial: marks its rows, fills the cards, and tells the plots and the replay.
(() => {
  const source = document.getElementById("cards");
  const cards = JSON.parse(source.textContent);
  const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

  function select(trial) {
    const card = { ...cards[trial], trial };
    for (const row of document.querySelectorAll("tr[data-trial]")) {
      if (Number(row.dataset.trial) === trial) row.setAttribute("aria-current", true);
      else row.removeAttribute("aria-current");
    }
    for (const panel of document.querySelectorAll(".selected")) {
      for (const field of panel.querySelectorAll("[data-field]")) field.textContent = card[field.dataset.field];
      const tag = panel.querySelector(".tag");
      tag.textContent = tag.dataset.word = card.standing;
      const facts = card.facts.flatMap(([name, value]) => [element("dt", name), element("dd", value)]);
      panel.querySelector(".pairs").replaceChildren(...facts);
    }
    dispatchEvent(new CustomEvent("selected", { detail: { trial, cards } }));
  }

  // The card may be out of sight: under the table on a phone, or in another section.
  // A section whose own plot shows the selection stays in view.
  function pick(trial, from) {
    select(trial);
    const section = from.closest("section");
    const panel = section.querySelector(".selected") ?? (!section.querySelector(".plot") && document.querySelector(".selected"));
    if (!panel) return;
    const { top, bottom } = panel.getBoundingClientRect();
    if (top > innerHeight - 120 || bottom < 120) panel.scrollIntoView({ block: "nearest" });
  }

  addEventListener("pick", ({ detail, target }) => pick(detail, target));
  for (const row of document.querySelectorAll("tr[data-trial]")) {
    row.addEventListener("click", () => pick(Number(row.dataset.trial), row));
  }
  addEventListener("DOMContentLoaded", () => select(Number(source.dataset.first)));
})();
