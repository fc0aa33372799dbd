// Sorts each table.sortable by its headings.
"use strict";

const alphabet = new Intl.Collator("en", { numeric: true });

// In either direction, numbers come first, then rates, then words, and blanks last.
const rank = (cell) => (!cell.textContent ? 3 : "rate" in cell.dataset ? 1 : "number" in cell.dataset ? 0 : 2);

function compare(a, b) {
  if (!("number" in a.dataset)) return alphabet.compare(a.textContent, b.textContent);
  return "rate" in a.dataset ? b.dataset.number - a.dataset.number : a.dataset.number - b.dataset.number;
}

// A column's name in the address, such as "score" for "Score, minutes".
const keyOf = (heading) => heading.textContent.split(",")[0].toLowerCase();

const rowsAsWritten = new WeakMap();
const lastSorting = new WeakMap();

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
    last = { column, direction };
  }
  table.tBodies[0].append(...rows);
  lastSorting.set(table, last);
  showArrow(table);
}

// The arrow says which way the first numbers in view run. The best rates come first, so those run the other way.
function showArrow(table) {
  const { column, direction } = lastSorting.get(table) ?? {};
  const first = table.querySelector("tbody tr:not([hidden])")?.cells[column];
  const order = direction > 0 === Boolean(first && "rate" in first.dataset) ? "descending" : "ascending";
  Array.from(table.rows[0].cells).forEach((heading, at) => (heading.ariaSort = at === column ? order : null));
}

// Returns a table's keys after a click on a heading. The earlier ones stay, to break its ties.
function keysAfterClick(keys, heading) {
  const key = keyOf(heading);
  return [...keys.filter((each) => each !== key && each !== `-${key}`), keys.at(-1) === key ? `-${key}` : key];
}
