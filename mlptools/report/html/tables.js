// Sorts each table.sortable by its headings.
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

const rowsAsWritten = new WeakMap();

// Sorts by each key in turn, from the order in which the rows were written. A minus sign before a key reverses it.
function sortBy(table, keys) {
  if (!rowsAsWritten.has(table)) {
    if (!keys.length) return;
    rowsAsWritten.set(table, Array.from(table.tBodies[0].rows));
  }
  const [headings, rows] = [Array.from(table.rows[0].cells), [...rowsAsWritten.get(table)]];
  let last = {};
  for (const key of keys) {
    const [column, direction] = [headings.map(keyOf).indexOf(key.replace(/^-/, "")), key.startsWith("-") ? -1 : 1];
    if (column < 0) continue;
    const cell = (row) => row.cells[column];
    rows.sort((a, b) => rank(cell(a)) - rank(cell(b)) || direction * compare(cell(a), cell(b)));
    last = { column, order: direction > 0 ? "ascending" : "descending" };
  }
  headings.forEach((heading, column) => (heading.ariaSort = column === last.column ? last.order : null));
  table.tBodies[0].append(...rows);
}

// Returns a table's keys after a click on a heading. The earlier ones stay, to break its ties.
function keysAfterClick(keys, heading) {
  const key = keyOf(heading);
  return [...keys.filter((each) => each !== key && each !== `-${key}`), heading.ariaSort === "ascending" ? `-${key}` : key];
}
