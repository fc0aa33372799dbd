// Shows only the results and findings that the filters ask for, all over the page.

const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));
const byId = (id) => document.getElementById(id);

const freeFilter = byId("filter");
const columnFilters = all("#results .filters input");
const columnKeys = all("#results th").map(keyOf);
const tallyButtons = all("#rules button");
const knownRules = new Set(all("#rules button:not(.grade)").map((button) => button.value));

const findingsIn = (section) =>
  all("[data-rule]", section).map((element) => ({ element, ...element.dataset, text: searchable(element.textContent) }));

// In the order in which the page was written, which is what each data-rows counts in.
const results = all("#results tbody a").map((link) => {
  const [row, section] = [link.closest("tr"), byId(link.hash.slice(1))];
  const cells = Array.from(row.cells, ({ textContent, dataset }) => ({
    text: searchable(textContent),
    alias: searchable(dataset.alias ?? ""),
    number: "number" in dataset ? +dataset.number : undefined,
  }));
  return { row, section, cells, findings: findingsIn(section) };
});
const findingsOutside = all("#findings").flatMap(findingsIn);
const resultsOf = (element) => element.dataset.rows.split(" ").filter(Boolean).map((row) => results[row]);

function currentTests() {
  const rows = results.map((result) => result.cells);
  const { ofRows, ofFindings } = freeTests(freeFilter.value, rows, columnKeys.indexOf("count"), knownRules);
  columnFilters.forEach((input, column) => {
    if (input.value.trim()) ofRows.push(columnTest(input.value, column, input.matches(".number"), rows));
  });
  return {
    narrowsRows: ofRows.length > 0,
    narrowsFindings: ofFindings.length > 0,
    keepsRow: (result) => ofRows.every((test) => test(result.cells)),
    keepsFinding: (finding) => ofFindings.every((test) => test(finding)),
  };
}

function applyFilters() {
  if (!freeFilter) return;
  const { narrowsRows, narrowsFindings, keepsRow, keepsFinding } = currentTests();
  const kept = new Set(results.filter((each) => keepsRow(each) && (!narrowsFindings || each.findings.some(keepsFinding))));
  for (const result of results) {
    // What a link leads to is shown, whatever the filters say.
    for (const part of [result.row, result.section]) {
      part.hidden = !kept.has(result) && !part.matches(".marked");
      part.classList.toggle("left-out", !kept.has(result) && !part.hidden);
    }
    for (const finding of result.findings) finding.element.hidden = kept.has(result) && !keepsFinding(finding);
  }
  for (const finding of findingsOutside) {
    finding.element.hidden = !keepsFinding(finding) || (narrowsRows && !resultsOf(finding.element).some(keepsRow));
  }
  // In a search for findings, the benchmarks' charts and tables would only stand between the table and them.
  for (const view of all("[data-rows]:not(li)")) {
    view.hidden = narrowsFindings || !resultsOf(view).some((result) => kept.has(result));
  }
  for (const link of all("#differences tbody a")) link.closest("tr").hidden = byId(link.hash.slice(1)).hidden;
  for (const part of all(".notes, #findings, #benchmarks, #differences")) {
    part.hidden = !part.matches(".marked") && !part.querySelector(":is([data-rule], [data-rows]):not([hidden])");
  }
  for (const link of all("nav a")) link.hidden = byId(link.hash.slice(1)).hidden;
  unfoldNotes(narrowsFindings);
  showCounts(narrowsRows || narrowsFindings, kept.size);
  drawVisible();
}

let areNotesUnfolded = false;
function unfoldNotes(isWanted) {
  if (isWanted !== areNotesUnfolded) for (const notes of all(".notes")) notes.open = isWanted;
  areNotesUnfolded = isWanted;
}

const wordsInFilter = () => freeWords(freeFilter.value).map((word) => gradeNamed(word) ?? word);

function showCounts(isFiltered, kept) {
  const outside = findingsOutside.filter((finding) => !finding.element.hidden).length;
  byId("matches").value = isFiltered ? `${kept} of ${results.length} results` : "";
  byId("matches-in-contents").textContent = isFiltered ? ` (filtered: ${kept} of ${results.length})` : "";
  byId("matches-outside").textContent = `and ${outside} ${outside === 1 ? "finding" : "findings"} outside the results`;
  byId("matches-outside").hidden = !isFiltered || !outside;
  byId("clear").hidden = !isFiltered;
  for (const button of tallyButtons) button.setAttribute("aria-pressed", wordsInFilter().includes(button.value));
}

// A button of the tally puts its word in the filter, in place of any other button's, or takes it out again.
function toggleWord(word) {
  const others = wordsInFilter().filter((each) => !knownRules.has(each) && !GRADES.includes(each));
  freeFilter.value = [...others, ...(wordsInFilter().includes(word) ? [] : [word])].join(" ");
}

function clearFilters() {
  for (const input of [freeFilter, ...columnFilters]) input.value = "";
  freeFilter.focus();
}
