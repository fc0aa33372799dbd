// Lays out the tables of evaluations.py when they are unfolded. As markup, they would be most of a round's page.

function evaluationTable({ caption, columns }) {
  const table = document.createElement("table");
  table.createCaption().textContent = caption;
  const [head, body] = [table.createTHead(), table.createTBody()];
  for (const index of columns[0].keys()) {
    const row = (index ? body : head).insertRow();
    for (const column of columns) row.appendChild(document.createElement(index ? "td" : "th")).append(column[index]);
  }
  const box = Object.assign(document.createElement("div"), { className: "scrolls" });
  box.append(table);
  return box;
}

function layOutEvaluations() {
  for (const data of document.querySelectorAll(".evaluations[open] script")) {
    data.replaceWith(...JSON.parse(data.textContent).map(evaluationTable));
  }
}
