// Sorts each table.sortable by its headings, and unfolds the result that a link names.
"use strict";

const alphabet = new Intl.Collator("en", { numeric: true });

// In either direction, numbers come first, then rates, then words, and blanks last.
const rank = (cell) => ("rate" in cell.dataset ? 1 : "number" in cell.dataset ? 0 : cell.textContent ? 2 : 3);

function compare(a, b) {
  if (!("number" in a.dataset)) return alphabet.compare(a.textContent, b.textContent);
  return "rate" in a.dataset ? b.dataset.number - a.dataset.number : a.dataset.number - b.dataset.number;
}

// A column's name in the address, such as "score" for "Score, minutes".
const keyOf = (heading) => heading.textContent.split(",")[0].toLowerCase();

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const each of heading.parentElement.cells) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const cells = Array.from(body.rows, (row) => row.cells[heading.cellIndex]);
  cells.sort((a, b) => rank(a) - rank(b) || direction * compare(a, b));
  body.append(...cells.map((cell) => cell.parentElement));
}

function unfoldTarget() {
  document.getElementById(location.hash.slice(1))?.querySelector(":scope > .runs")?.setAttribute("open", "");
}

for (const heading of document.querySelectorAll(".sortable th")) heading.addEventListener("click", () => sortBy(heading));
addEventListener("hashchange", unfoldTarget);
unfoldTarget();
