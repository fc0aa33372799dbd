// Says what the text in a filter means. All text is in lower case.
// A result is { cells, texts, count, score, division, verdict, rcp }, a cell is { texts, number }, and a finding is
// { rule, grade, text }. A term is { name, keeps } about results, or { name, finds } about findings.

const GRADES = ["error", "tolerated", "warning", "note"];
const NUMBER = String.raw`\d+(?:\.\d*)?`;
const THOUSANDS = String.raw`\d{1,3}(?:,\d{3})+(?:\.\d*)?`;
const COMPARISONS = {
  "<": (value, bound) => value < bound,
  "<=": (value, bound) => value <= bound,
  ">": (value, bound) => value > bound,
  ">=": (value, bound) => value >= bound,
};
// These words mean one field of a result, whatever names hold them.
const FIELD_WORDS = new Map([
  ["closed", (result) => result.division === "closed"],
  ["open", (result) => result.division === "open"],
  ["pass", (result) => result.verdict === "pass"],
  ["fail", (result) => result.verdict === "fail"],
  ["waived", (result) => result.rcp.includes("waived")],
  ...["pass", "fail", "skipped", "waived"].map((word) => [`rcp:${word}`, (result) => result.rcp.includes(word)]),
]);

const searchable = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();
const wordsOf = (text) => searchable(text).split(/\/* |\/+$/).filter(Boolean); // a shell ends a folder with a slash
const withPlainVerdicts = (text) => searchable(text).replace(/(?<!\S)(pass|fail)(e?s|ed|ing)(?!\S)/g, "$1");
const withoutCommas = (text) => text.replaceAll(",", "");

// A word also ends where letters and digits meet, and after a count's x: 8xH200 holds h200, and GB200 holds no b200.
function wholeTest(word) {
  const literal = word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const kindOf = (character) => (/\d/.test(character) ? String.raw`\d` : String.raw`\p{L}`);
  const whole = new RegExp(String.raw`(?:(?<!${kindOf(word[0])})|(?<=\dx))${literal}(?!${kindOf(word.at(-1))})`, "u");
  return (texts) => texts.some((text) => whole.test(text));
}

// Returns a test of a row's texts. If any row has the whole word, only that counts.
function wordTest(word, rows) {
  const hasWhole = wholeTest(word);
  return rows.some(hasWhole) ? hasWhole : (texts) => texts.some((text) => text.includes(word));
}

// A number may be typed with fewer digits than it has: cut short, or if it has a fraction, rounded.
function isNumber(number, typed) {
  const unit = 10 ** -(typed.split(".")[1]?.length ?? 0);
  return number >= typed - (unit < 1 ? unit / 2 : 0) && number < +typed + unit * 0.999999;
}

// A cell also goes by its number as it is shown, and a rate by its minutes, which is what the score command prints first.
const hasNumber = ({ number, texts: [shown, minutes] }, typed) =>
  isNumber(number, typed) || withoutCommas(shown) === typed || (minutes && typed.includes(".") && isNumber(+minutes, typed));

// Returns the numbers in a word. 1,024 is one number, and so is 64,128 if a cell has that. Otherwise it is two.
function numbersIn(word, cells) {
  const isOne = (text) => text.match(`^${THOUSANDS}$`) && cells.some((cell) => hasNumber(cell, withoutCommas(text)));
  const [parts, numbers] = [word.split(/,(?!0\d\d)/), []];
  while (parts.length) {
    const length = parts.findLastIndex((_, last) => !last || isOne(parts.slice(0, last + 1).join())) + 1;
    numbers.push(withoutCommas(parts.splice(0, length).join()));
  }
  return numbers;
}

// Returns a test of a cell, which has to be one of the numbers given, lie within every bound, and hold any other word.
function numberTest(text, cells) {
  const [choices, conditions, amount] = [[], [], `${THOUSANDS}|${NUMBER}`];
  const withoutUnit = searchable(text).replace(/(?<=\d) ?(min|models)[^<>]*/g, " ");
  for (const word of wordsOf(withoutUnit.replace(/([<>=]) /g, "$1").replace(/ ?(-|\.\.) ?/g, "$1").replace(/,(?!\d)/g, " "))) {
    const [, sign, bound] = word.match(`^([<>]=?)(${amount})$`) ?? [];
    const [, least, most] = word.match(String.raw`^(${amount})(?:-|\.\.)(${amount})$`) ?? [];
    if (sign) conditions.push((cell) => COMPARISONS[sign](cell.number, withoutCommas(bound)));
    else if (least) choices.push((cell) => cell.number >= withoutCommas(least) && cell.number <= withoutCommas(most));
    else if (word.match(`^=?${NUMBER}(,${NUMBER})*$`)) {
      choices.push(...numbersIn(word.replace("=", ""), cells).map((typed) => (cell) => hasNumber(cell, typed)));
    } else conditions.push((cell) => cell.texts[0].includes(word));
  }
  return (cell) => conditions.every((test) => test(cell)) && (!choices.length || choices.some((test) => test(cell)));
}

function columnTerms(text, heading, column, isNumeric, results) {
  const cells = results.map((result) => result.cells[column]);
  if (isNumeric) {
    const test = numberTest(text, cells);
    return text.trim() ? [{ name: `“${text.trim()}” in ${heading}`, keeps: (result) => test(result.cells[column]) }] : [];
  }
  return wordsOf(withPlainVerdicts(text)).map((word) => {
    const test = wordTest(word, cells.map((cell) => cell.texts));
    return { name: `“${word}” in ${heading}`, keeps: (result) => test(result.cells[column].texts) };
  });
}

const gradeNamed = (word) => GRADES.find((grade) => word === grade || word === `${grade}s`);
const freeWords = (text) =>
  wordsOf(
    withPlainVerdicts(text)
      .replace(/tolerated errors?/g, "tolerated")
      .replace(/(?<=\d), (?=\d)/g, ",")
      .replace(/(?<!\S)rcp:? (pass|fail|skipped|waived)(?!\S)/g, "rcp:$1")
      .replace(/(?<=\d\.\d+) (min(utes)?|models a minute)( (=|\(|to train).*)?(?!\S)/g, ""),
  );

// Returns the test of a word that is about results, or nothing if no result has it.
function resultTest(word, results) {
  if (FIELD_WORDS.has(word)) return FIELD_WORDS.get(word);
  if (word.match(`^${NUMBER}(,${NUMBER})*$`)) {
    const field = word.includes(".") ? "score" : "count";
    const cells = results.map((result) => result[field]).filter(Boolean);
    const test = numberTest(word, cells);
    // Most names hold a small number, as in 8xH100 or llama31_8b, so that can only mean the count.
    if (cells.some(test) || (cells.length && field === "count" && word < 100)) return (result) => test(result[field]);
  }
  const hasWord = wordTest(word, results.map((result) => result.texts));
  const endsPath = (text) => text.includes("/") && word.replace(/:$/, "").endsWith(`/${text}`);
  const test = (result) => hasWord(result.texts) || result.texts.some(endsPath);
  return results.some(test) ? test : undefined;
}

function freeTerms(text, results, knownRules) {
  const words = freeWords(text);
  // A name that is copied from the table finds its row, whatever words and numbers it holds.
  const isQuoted = (result) => result.texts.includes(searchable(text));
  if (words.length > 1 && results.some(isQuoted)) return [{ name: `“${text}”`, keeps: isQuoted }];

  const [terms, rules, grades] = [[], words.filter((word) => knownRules.has(word)), words.filter(gradeNamed)];
  const named = (some) => some.map((word) => `“${word.replace("rcp:", "rcp ")}”`).join(" or ");
  for (const word of words.filter((each) => !rules.includes(each) && !grades.includes(each))) {
    const keeps = resultTest(word, results);
    terms.push({ name: named([word]), ...(keeps ? { keeps } : { finds: (finding) => finding.text.includes(word) }) });
  }
  if (rules.length) terms.push({ name: named(rules), finds: (finding) => rules.includes(finding.rule) });
  // A pointer to the other half of a pair has no grade, and goes with its rule.
  const hasGrade = (finding) => (finding.grade ? grades.map(gradeNamed).includes(finding.grade) : rules.length > 0);
  if (grades.length) terms.push({ name: named(grades), finds: hasGrade });
  return terms;
}

// Returns a term for text that is copied from a row or a finding, or nothing if none has it as it stands.
function quotedTerm(text, results, findings) {
  const isKeyword = (word) => FIELD_WORDS.has(word) || gradeNamed(word) || word.match(/^[\d,]+$/);
  if (wordsOf(text).every(isKeyword)) return undefined;
  const [name, has] = [`“${text.trim()}”`, wholeTest(searchable(text))];
  const [keeps, finds] = [(result) => result.cells.some((cell) => has(cell.texts)), (finding) => has([finding.text])];
  return results.some(keeps) ? { name, keeps } : findings.some(finds) ? { name, finds } : undefined;
}
