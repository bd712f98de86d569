// What every report needs: copying, switching views, opening sections, and tables that fit a phone.
(() => {
  // Where the clipboard is closed, as in a sandboxed frame, the text is selected instead.
  for (const button of document.querySelectorAll("button.copy")) {
    button.addEventListener("click", async () => {
      const block = button.closest(".copyable").querySelector("pre");
      try {
        await navigator.clipboard.writeText(block.textContent);
        button.textContent = "Copied";
      } catch {
        getSelection().selectAllChildren(block);
        button.textContent = "Selected";
      }
      setTimeout(() => (button.textContent = "Copy"), 1500);
    });
  }

  for (const group of document.querySelectorAll(".views")) {
    const [buttons, views] = [".switch button", ".view"].map((kind) => [...group.querySelectorAll(kind)]);
    for (const pressed of buttons) {
      pressed.addEventListener("click", () => {
        buttons.forEach((button, index) => {
          button.setAttribute("aria-pressed", button === pressed);
          views[index].hidden = button !== pressed;
        });
      });
    }
  }

  // On a phone the head of a table is hidden, and each cell shows its column's name.
  for (const table of document.querySelectorAll("table.stack")) {
    const names = [...(table.tHead?.rows[0].cells ?? [])].map((cell) => cell.firstChild?.textContent.trim());
    for (const cell of table.querySelectorAll("td")) cell.dataset.column = names[cell.cellIndex] ?? "";
  }

  function openLinkedSection() {
    document.getElementById(location.hash.slice(1))?.querySelector("details")?.setAttribute("open", "");
  }
  addEventListener("hashchange", openLinkedSection);
  openLinkedSection();
})();
