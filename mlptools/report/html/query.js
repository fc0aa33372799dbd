// Says what the text in a filter means. A cell is { text, alias, number }, and all text is in lower case.

const GRADES = ["error", "tolerated", "warning", "note"];
const NUMBER = String.raw`\d+(?:\.\d*)?`;
const COMPARISONS = {
  "<": (value, bound) => value < bound,
  "<=": (value, bound) => value <= bound,
  ">": (value, bound) => value > bound,
  ">=": (value, bound) => value >= bound,
};

const withoutThousands = (text) => text.replace(/(?<=\d),(?=\d{3}(?!\d))/g, "");
const searchable = (text) => withoutThousands(text.toLowerCase()).replace(/\s+/g, " ").trim();
const wordsOf = (text) => searchable(text).split(/\/* |\/+$/).filter(Boolean); // a shell ends a folder with a slash

// Returns a test of a row's cells. An accelerator's plain name means only that one, so that b200 leaves out gb200.
function wordTest(word, rows) {
  const isNamed = (cells) => cells.some((cell) => cell.alias === word);
  if (rows.some(isNamed)) return isNamed;
  const whole = /^\d+$/.test(word) && new RegExp(String.raw`(?<!\d|\d\.)${word}(?!\d)`);
  const holds = (text) => (whole ? whole.test(text) : text.includes(word));
  return (cells) => cells.some((cell) => holds(cell.text) || holds(cell.alias));
}

// The digits that are left off the end of a fraction do not matter, and a blank count is 0.
const isNumber = (cell, typed) =>
  (cell.number ?? 0) === +typed || cell.text.startsWith(typed.includes(".") ? typed : `${typed}.`);

// Returns a test of a cell, which has to be one of the numbers given, lie within every bound, and hold any other word.
function numberTest(text) {
  const [choices, conditions] = [[], []];
  const tidied = withoutThousands(text).replace(/([<>=]) +/g, "$1").replace(/ *(-|\.\.) */g, "$1").replaceAll(",", " ");
  for (const word of wordsOf(tidied)) {
    const [, sign, bound] = word.match(`^([<>]=?|=?)(${NUMBER})$`) ?? [];
    const [, least, most] = word.match(String.raw`^(${NUMBER})(?:-|\.\.)(${NUMBER})$`) ?? [];
    if (least) choices.push((cell) => cell.number >= least && cell.number <= most);
    else if (sign in COMPARISONS) conditions.push((cell) => COMPARISONS[sign](cell.number, bound));
    else if (bound) choices.push((cell) => isNumber(cell, bound));
    else conditions.push((cell) => cell.text.includes(word));
  }
  return (cell) => conditions.every((test) => test(cell)) && (!choices.length || choices.some((test) => test(cell)));
}

// Returns a test of a row's cells, for the filter of one column.
function columnTest(text, column, isNumeric, rows) {
  if (isNumeric) {
    const test = numberTest(text);
    return (cells) => test(cells[column]);
  }
  const own = rows.map((cells) => [cells[column]]);
  const tests = wordsOf(text).map((word) => wordTest(word, own));
  return (cells) => tests.every((test) => test([cells[column]]));
}

const gradeNamed = (word) => GRADES.find((grade) => word === grade || word === `${grade}s`);
const freeWords = (text) => wordsOf(text.replace(/tolerated\s+errors?/gi, "tolerated"));

// Returns the free filter's tests of a row's cells, and its tests of a finding, which is { rule, grade, text }.
function freeTests(text, rows, countColumn, knownRules) {
  const [ofRows, ofFindings, rules, grades] = [[], [], [], []];
  const words = freeWords(text);
  for (const word of words) {
    const [isCount, isInRow] = [(cells) => cells[countColumn]?.number === +word, wordTest(word, rows)];
    if (knownRules.has(word)) rules.push(word);
    else if (gradeNamed(word)) grades.push(gradeNamed(word));
    // Most names hold a small number, as in 8xH100 or llama31_8b, so that can only mean the count.
    else if (/^\d+$/.test(word) && countColumn >= 0 && (word < 100 || rows.some(isCount))) ofRows.push(isCount);
    else if (rows.some(isInRow)) ofRows.push(isInRow);
    else ofFindings.push((finding) => finding.text.includes(word));
  }
  if (rules.length) ofFindings.push((finding) => rules.includes(finding.rule));
  // A pointer to the other half of a pair has no grade, and goes with its rule.
  if (grades.length) ofFindings.push((finding) => (finding.grade ? grades.includes(finding.grade) : rules.length > 0));

  // A name that is copied from the table finds its row, whatever numbers it holds.
  const isQuoted = (cells) => words.length > 1 && cells.some((cell) => ` ${cell.text} `.includes(` ${words.join(" ")} `));
  return { ofRows: ofRows.length ? [(cells) => isQuoted(cells) || ofRows.every((test) => test(cells))] : [], ofFindings };
}
