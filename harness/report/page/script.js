const control = (id) => document.getElementById(id);
const rows = [...document.querySelectorAll("[data-row]")].map((element) => ({
  element,
  text: `${element.dataset.place} ${element.textContent}`.toLowerCase(),
}));

function filter() {
  const words = control("search").value.toLowerCase().split(/\s+/);
  for (const { element, text } of rows) {
    const isChosen = (name) => [element.dataset[name], "", undefined].includes(control(name)?.value);
    const isFine = ["passed", "skipped"].includes(element.dataset.row);
    element.hidden = !(
      words.every((word) => text.includes(word)) &&
      ["kernel", "target"].every(isChosen) &&
      !(isFine && control("problems").checked)
    );
  }
  for (const group of document.querySelectorAll(".group")) {
    group.hidden = !group.querySelector("[data-row]:not([hidden])");
  }
  const hidden = rows.filter(({ element }) => element.hidden).length;
  control("hidden").value = hidden ? `${hidden} of ${rows.length} hidden` : "";
}

document.querySelector("nav").addEventListener("input", filter);
control("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const now = root.className || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.className = now === "dark" ? "light" : "dark";
});
