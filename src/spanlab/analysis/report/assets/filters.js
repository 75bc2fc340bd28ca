// The filters and the page number live in the URL's fragment, so that links, reloading and Back all agree with the list.
const PAGE_SIZE = 20;
const ALL_QUESTIONS = "all";
const FACT_LABEL_CLASSES = { "missed a fact": ".missed", "extra fact": ".extra" };
const form = document.getElementById("filters");
const list = document.getElementById("list");
const passageTexts = data.passages.map((passage) => passage.flat(2).join(" ").toLowerCase());
const questionTexts = questions.map((item) => [item.id, item.text, ...item.gold, ...item.answers.map((answer) => answer?.text)].join("\n").toLowerCase());
let page = 0;
let pageCount = 1;

function addFilter(name, title, emptyLabel, options) {
  const select = createElement("select", "", new Option(emptyLabel, ""), ...options.map(([value, label]) => new Option(label, value)));
  select.name = name;
  form.append(createElement("label", "", title, select));
}

function matchesFilters(question, filters) {
  const hasError = (answer) => (filters.error && filters.error !== ALL_QUESTIONS ? answer.errors.includes(filters.error) : answer.errors.length > 0);
  const answers = (filters.run ? [question.answers[filters.run]] : question.answers).filter(Boolean);
  const needsError = filters.except || (filters.error ? filters.error !== ALL_QUESTIONS : !filters.search.trim());
  const exceptedAnswer = question.answers[filters.except];
  return (needsError ? answers.some(hasError) : answers.length > 0)
    && (!filters.except || (exceptedAnswer && !hasError(exceptedAnswer)))
    && question.slices.every((slice, partition) => ["", String(slice)].includes(filters[`slice${partition}`]));
}

// Every word must occur. An id comes first, then the questions that have the words without their passage.
function findQuestions(filters) {
  const query = filters.search.trim().toLowerCase();
  const words = query.split(/\s+/);
  const groups = [[], [], []];
  questions.forEach((question, index) => {
    if (!matchesFilters(question, filters)) return;
    const remainingWords = words.filter((word) => !questionTexts[index].includes(word));
    if (question.id.toLowerCase() === query) groups[0].push(question);
    else if (!remainingWords.length) groups[1].push(question);
    else if (remainingWords.every((word) => passageTexts[question.passage].includes(word))) groups[2].push(question);
  });
  return groups.flat();
}

function scrollPassages(filters) {
  const runSelector = filters.run ? `[data-runs~="${filters.run}"]` : "";
  const selectors = [`${FACT_LABEL_CLASSES[filters.error] ?? ".fact-label"}${runSelector}`, `mark${runSelector}`, "mark"];
  for (const box of list.querySelectorAll(".passage")) {
    const target = selectors.map((selector) => box.querySelector(selector)).find(Boolean);
    box.scrollTop = (target?.offsetTop ?? 0) - box.clientHeight / 3;
  }
}

function renderList() {
  const filters = Object.fromEntries(new FormData(form));
  const matches = findQuestions(filters);
  form.elements.error.options[0].text = filters.search.trim() && !filters.except ? "(any or none)" : "(any error)";
  pageCount = Math.max(Math.ceil(matches.length / PAGE_SIZE), 1);
  page = Math.min(Math.max(page, 0), pageCount - 1);
  const shown = matches.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
  const range = shown.length ? `, showing ${page * PAGE_SIZE + 1} to ${page * PAGE_SIZE + shown.length}` : "";
  document.getElementById("count").textContent = `${matches.length.toLocaleString("en")} found${range}`;
  list.replaceChildren(...shown.map(renderCard));
  // Not `disabled`, which would take the keyboard's focus from the button.
  document.getElementById("previous").ariaDisabled = String(page === 0);
  document.getElementById("next").ariaDisabled = String(page === pageCount - 1);
  scrollPassages(filters);
}

function readUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  for (const control of form.elements) {
    control.value = parameters.get(control.name) ?? "";
    if (control.selectedIndex < 0) control.value = "";
  }
  page = (Number.parseInt(parameters.get("page"), 10) || 1) - 1;
  renderList();
}

function writeUrl(replacesEntry) {
  const entries = [...new FormData(form), ["page", page ? page + 1 : ""]].filter(([, value]) => value !== "");
  history[replacesEntry ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(entries)}`);
  renderList();
}

function turnPage(step) {
  if (page + step < 0 || page + step >= pageCount) return;
  page += step;
  writeUrl(false);
  document.getElementById("legend").scrollIntoView();
}

const runOptions = data.runs.map((name, run) => [run, name]);
addFilter("run", "Run", "(any)", runOptions);
addFilter("error", "Error", "(any error)", [[ALL_QUESTIONS, "(all questions)"], ...data.errors.toSorted().map((error) => [error, error])]);
if (data.runs.length > 1) addFilter("except", "But not in", "(no run)", runOptions);
data.partitions.forEach(([title, labels], partition) => addFilter(`slice${partition}`, title, "(all)", [...labels.entries()]));
document.getElementById("legend").append(...renderLegend());

form.addEventListener("input", (event) => {
  page = 0;
  // Typing a search makes one history entry, not one for each key.
  writeUrl(event.target.name === "search" && new URLSearchParams(location.hash.slice(1)).has("search"));
});
form.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("previous").addEventListener("click", () => turnPage(-1));
document.getElementById("next").addEventListener("click", () => turnPage(1));
document.getElementById("clear").addEventListener("click", () => {
  form.reset();
  page = 0;
  writeUrl(false);
});
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault(); // the fragment keeps the filters
    document.querySelector(link.hash).scrollIntoView();
  });
}
for (const link of document.querySelectorAll(".links a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    history.pushState(null, "", link.hash);
    readUrl();
    document.getElementById("errors").scrollIntoView();
  });
}
addEventListener("popstate", readUrl);
readUrl();
if (location.hash.includes("=")) document.getElementById("errors").scrollIntoView();
