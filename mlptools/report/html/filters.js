// Shows only the results and findings that the filters ask for, all over the page.

const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));
const byId = (id) => document.getElementById(id);
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

const freeFilter = byId("filter");
const columnFilters = all("#results .filters input");
const headings = all("#results th");
const columnKeys = headings.map(keyOf);
const tallyButtons = all("#rules button");
const knownRules = new Set(all("#rules button:not(.grade)").map((button) => button.value));

const findingsIn = (section) =>
  all("[data-rule]", section).map((element) => {
    const said = all(".said", element).map((part) => part.textContent);
    return { element, ...element.dataset, text: searchable(said.join(" ")) };
  });

// In the order in which the page was written, which is what each data-rows counts in.
const results = all("#results tbody a").map((link) => {
  const [row, section] = [link.closest("tr"), byId(link.hash.slice(1))];
  const cells = Array.from(row.cells, (cell) => ({
    texts: [(cell.querySelector("a") ?? cell).textContent, cell.dataset.alias ?? ""].map(searchable),
    number: "number" in cell.dataset ? +cell.dataset.number : undefined,
  }));
  const { division, verdict, rcp, round } = section.dataset;
  const texts = [...cells.filter((_, at) => !headings[at].matches(".number")).flatMap((cell) => cell.texts), round];
  const [count, score] = ["count", "score"].map((key) => cells[columnKeys.indexOf(key)]);
  return { row, section, cells, texts, count, score, division, verdict, rcp, findings: findingsIn(section) };
});
const findingsOutside = all("#findings").flatMap(findingsIn);
const everyFinding = [...results.flatMap((result) => result.findings), ...findingsOutside];
const resultsOf = (element) => element.dataset.rows.split(" ").filter(Boolean).map((row) => results[row]);

function currentTerms() {
  const ofColumns = columnFilters.flatMap((input, at) =>
    columnTerms(input.value, headings[at].textContent, at, input.matches(".number"), results),
  );
  const ofWords = freeTerms(freeFilter.value, results, knownRules);
  const quoted = !results.some((result) => isKept(result, ofWords)) && quotedTerm(freeFilter.value, results, everyFinding);
  return [...(quoted ? [quoted] : ofWords), ...ofColumns];
}

const isFound = (finding, terms) => terms.every((term) => term.finds?.(finding) ?? true);
const hasFields = (result, terms) => terms.every((term) => term.keeps?.(result) ?? true);
const isKept = (result, terms) =>
  hasFields(result, terms) && (!terms.some((term) => term.finds) || result.findings.some((each) => isFound(each, terms)));

function applyFilters() {
  if (!freeFilter) return;
  const terms = currentTerms();
  const [narrowsRows, narrowsFindings] = [terms.some((term) => term.keeps), terms.some((term) => term.finds)];
  const kept = new Set(results.filter((result) => isKept(result, terms)));
  for (const result of results) {
    // What a link leads to is shown, whatever the filters say.
    for (const part of [result.row, result.section]) {
      part.hidden = !kept.has(result) && !part.matches(".marked");
      part.classList.toggle("left-out", !kept.has(result) && !part.hidden);
    }
    showFindingsOf(result, terms);
  }
  for (const finding of findingsOutside) {
    const isElsewhere = narrowsRows && !resultsOf(finding.element).some((result) => hasFields(result, terms));
    finding.element.hidden = isElsewhere || !isFound(finding, terms);
  }
  all("#findings").forEach(tidyFindings);
  // In a search for findings, the benchmarks' charts and tables would only stand between the table and them.
  for (const view of all("[data-rows]:not(li)")) {
    view.hidden = narrowsFindings || !resultsOf(view).some((result) => kept.has(result));
  }
  for (const link of all("#differences tbody a")) link.closest("tr").hidden = byId(link.hash.slice(1)).hidden;
  for (const part of all("#findings, .plots, #differences")) {
    part.hidden = !part.matches(".marked") && !part.querySelector("[data-rows]:not([hidden])");
  }
  for (const link of all("nav a")) link.hidden = byId(link.hash.slice(1)).hidden;
  unfoldNotes(narrowsFindings);
  showCounts(terms, kept.size);
  showArrow(document.querySelector("#results table"));
  drawVisible();
}

// An open result shows all its findings. Any other shows those that are looked for, and says how many more it has.
function showFindingsOf({ section, findings }, terms) {
  const isOpen = section.matches(".marked") || section.querySelector(".runs[open]");
  for (const finding of findings) finding.element.hidden = !isOpen && !isFound(finding, terms);
  const [more, link] = [findings.filter((finding) => finding.element.hidden).length, section.querySelector(".more")];
  link.hidden = !more;
  link.textContent = `Show ${counted(more, "more finding")}`;
  tidyFindings(section);
}

// Puts each remedy on the first finding in view that has it, and counts the notes that are in view.
function tidyFindings(part) {
  for (const list of all(".findings", part)) {
    const [inView, helped] = [all("li:not([hidden])", list), new Set()];
    for (const help of inView.flatMap((item) => all(".help", item))) {
      help.hidden = helped.has(help.textContent);
      helped.add(help.textContent);
    }
    const notes = list.closest(".notes");
    if (notes) [notes.hidden, notes.firstElementChild.textContent] = [!inView.length, `Notes (${inView.length})`];
  }
}

function resultToggled(section) {
  if (freeFilter) showFindingsOf(results.find((result) => result.section === section), currentTerms());
}

let areNotesUnfolded = false;
function unfoldNotes(isWanted) {
  if (isWanted !== areNotesUnfolded) for (const notes of all(".notes")) notes.open = isWanted;
  areNotesUnfolded = isWanted;
}

const wordsInFilter = () => freeWords(freeFilter.value).map((word) => gradeNamed(word) ?? word);

function showCounts(terms, kept) {
  const [isFiltered, outside] = [terms.length > 0, findingsOutside.filter((finding) => !finding.element.hidden).length];
  byId("matches").value = isFiltered ? `${kept} of ${results.length} results` : "";
  byId("matches-in-contents").textContent = isFiltered ? ` (filtered: ${kept} of ${results.length})` : "";
  byId("matches-outside").textContent = `and ${counted(outside, "finding")} outside the results`;
  byId("matches-outside").hidden = !isFiltered || !outside;
  byId("clear").hidden = !isFiltered;
  const inUse = columnFilters.filter((input) => input.value.trim()).length;
  byId("fold").textContent = `More filters${inUse ? ` (${inUse} in use)` : ""}`;
  byId("skip").hidden = !kept;
  byId("nothing").textContent = kept ? "" : whyNothing(terms);
  for (const button of tallyButtons) button.setAttribute("aria-pressed", wordsInFilter().includes(button.value));
}

function whyNothing(terms) {
  const unmatched = terms.filter((term) => !results.some((result) => isKept(result, [term])));
  if (unmatched.length) return `No result matches ${unmatched.map((term) => term.name).join(" or ")}.`;
  return `No result matches ${terms.map((term) => term.name).join(" and ")} together.`;
}

// A button of the tally puts its word in the filter, in place of any other button's, or takes it out again.
function toggleWord(word) {
  const others = wordsInFilter().filter((each) => !knownRules.has(each) && !GRADES.includes(each));
  freeFilter.value = [...others, ...(wordsInFilter().includes(word) ? [] : [word])].join(" ").replaceAll("rcp:", "rcp ");
}

function clearFilters() {
  for (const input of [freeFilter, ...columnFilters]) input.value = "";
  freeFilter.focus();
}

byId("skip")?.addEventListener("click", (event) => {
  event.preventDefault();
  document.querySelector("#results tbody tr:not([hidden]) a").focus();
});
byId("fold")?.addEventListener("click", ({ currentTarget }) => {
  currentTarget.after(byId("skip")); // it may have been among what is folded away
  currentTarget.ariaExpanded = byId("results").classList.toggle("unfolded");
});
