// Keeps the filters and the sorting in the address's query, and the place in its fragment.

const filtersByName = freeFilter ? [["filter", freeFilter], ...columnFilters.map((input, at) => [columnKeys[at], input])] : [];
const sortName = (table) => (table.dataset.name ? `sort-${table.dataset.name}` : "sort");
const sortKeys = new Map();

function sortTable(table, keys) {
  if (String(keys) !== String(sortKeys.get(table) ?? [])) sortBy(table, keys);
  sortKeys.set(table, keys);
}

// The fragment names what was last followed for as long as that is in view, and then whatever has been scrolled to.
function fragmentInView() {
  if (addressed() && isInView(addressed())) return location.hash;
  const id = sectionAtTop()?.id;
  return id && id !== "results" ? id : "";
}

function writeAddress({ fragment = fragmentInView(), isNewStep = false } = {}) {
  const address = new URL(location);
  const named = filtersByName.map(([name, input]) => [name, input.value ? [input.value] : []]);
  for (const [name, values] of [...named, ...Array.from(sortKeys, ([table, keys]) => [sortName(table), keys])]) {
    address.searchParams.delete(name);
    for (const value of values) address.searchParams.append(name, value);
  }
  address.hash = fragment;
  try {
    history[isNewStep ? "pushState" : "replaceState"](currentPlace(), "", address);
  } catch (error) {
    if (error.name !== "SecurityError") throw error; // a sandboxed preview has no address, and works without one
  }
}

function showAddress() {
  const [query, target] = [new URLSearchParams(location.search), addressed()];
  for (const [name, input] of filtersByName) input.value = query.get(name) ?? "";
  for (const table of all(".sortable")) sortTable(table, query.getAll(sortName(table)));
  // A page that was written again may lack the section that the place was measured from.
  const place = history.state && (!history.state.section || byId(history.state.section)) ? history.state : null;
  mark(place ? byId(place.marked ?? "") : target);
  if (place) unfoldAsAt(place);
  applyFilters();
  const isMissing = location.hash.startsWith("#result-") && !target;
  for (const notice of all("#missing")) notice.hidden = !isMissing;
  if (isMissing) scrollTo(0, 0);
  else if (place) returnTo(place);
  else if (target) goTo(target);
  writeAddress({ fragment: location.hash });
}

// The rows have changed under headings that may be stuck to the window's top, so show the first of them.
function showFirstRows(table) {
  if (table.getBoundingClientRect().top < 0) table.scrollIntoView();
}

function filtersChanged(isNewStep) {
  mark(null);
  applyFilters();
  showFirstRows(document.querySelector("#results table"));
  writeAddress({ fragment: "", isNewStep });
}

// The link to the rows follows the filter that was last used, so that it is the keyboard's next stop.
byId("results")?.addEventListener("input", ({ target }) => {
  target.after(byId("skip"));
  filtersChanged(false);
});
byId("clear")?.addEventListener("click", () => {
  clearFilters();
  filtersChanged(true);
});
for (const button of tallyButtons) {
  button.addEventListener("click", () => {
    button.after(byId("skip"));
    toggleWord(button.value);
    filtersChanged(true);
  });
}

function headingClicked(heading) {
  const table = heading.closest("table");
  sortTable(table, keysAfterClick(sortKeys.get(table), heading));
  showFirstRows(table);
  writeAddress();
}

function linkClicked(link, event) {
  writeAddress(); // the place that Back will return to
  if (link.hash !== location.hash) return;
  // A link to the present address keeps this step of the history, with its place, and Firefox sends no popstate.
  event.preventDefault();
  history.replaceState(null, "");
  showAddress();
}

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.closest(".sortable th")) headingClicked(target.closest("th"));
  else if (target.closest("a:not(#skip)")) linkClicked(target.closest("a"), event);
  else if (target.closest(".result summary")) writeAddress({ fragment: target.closest(".result").id });
});

// A filter can unfold hundreds of notes at once, and a browser stops a page that rewrites its address too often.
let [timer, lastCaughtUp] = [undefined, 0];
function catchUpSoon() {
  clearTimeout(timer);
  const catchUp = () => {
    lastCaughtUp = performance.now();
    makeRoom();
    writeAddress();
  };
  timer = setTimeout(catchUp, lastCaughtUp + 150 - performance.now());
}

history.scrollRestoration = "manual";
addEventListener("popstate", showAddress);
addEventListener("scroll", catchUpSoon);
document.addEventListener("toggle", catchUpSoon, { capture: true });
for (const runs of all(".result > .runs")) runs.addEventListener("toggle", () => resultToggled(runs.parentElement));
showAddress();
drawVisible().then(() => document.body.classList.add("drawn"));
