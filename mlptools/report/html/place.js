// The reader's place on the page: where a link leads, and what a reload or the Back button returns to.

const addressed = () => byId(location.hash.slice(1));

// This is a class and not :target, which does not follow an address that a script has rewritten.
let markedId;
function mark(target) {
  markedId = target?.id;
  document.querySelector(".marked")?.classList.remove("marked");
  (target?.closest(".result, tr") ?? target)?.classList.add("marked");
}

function goTo(target) {
  const folded = [target.closest(".runs"), target.closest("details"), ...all(":scope > .runs", target)];
  for (const details of folded) if (details) details.open = true;
  makeRoom();
  target.scrollIntoView();
  focusOn(target);
}

function focusOn(element) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

// Gives what is unfolded its height now, so that nothing moves after the window has been scrolled to it.
function makeRoom() {
  layOutEvaluations();
  drawVisible();
}

function sectionAtTop() {
  const reached = (section) => section.getBoundingClientRect().top < innerHeight / 5;
  return all("body > section:not([hidden])").findLast(reached);
}

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return top < innerHeight && bottom > innerHeight / 10;
}

// The browser remembers only a distance from the top, which means another result once things are folded again.
function currentPlace() {
  const section = sectionAtTop();
  return {
    section: section?.id,
    top: section ? section.getBoundingClientRect().top : -scrollY,
    unfolded: all("details[open]").map((details) => details.id),
    focused: document.activeElement.id,
    marked: markedId,
  };
}

function unfoldAsAt({ unfolded }) {
  for (const details of all("details")) details.open = unfolded.includes(details.id);
}

function returnTo({ section, top, unfolded, focused }) {
  unfoldAsAt({ unfolded }); // again, as the filters unfold notes
  makeRoom();
  if (byId(focused)) focusOn(byId(focused));
  scrollBy(0, (section ? byId(section).getBoundingClientRect().top : -scrollY) - top);
}
