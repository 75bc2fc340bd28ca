// One card for each question. Text from the data only ever enters the page as text nodes and attributes.
const data = JSON.parse(document.getElementById("data").textContent);
const TITLE_INDEX = -1;
const UNDERLINE_PIXELS = 2;

// The fields of BrowserAnswer and BrowserQuestion in error_browser.py.
function parseAnswer([text, f1, errors, mark = null, probability = null, facts = null], run) {
  return { run, text, f1, errors: errors.map((index) => data.errors[index]), mark, probability, facts };
}
const questions = data.questions.map(([id, text, passage, slices, gold, goldMarks, facts, answers]) => ({
  id, text, passage, slices, gold, goldMarks, facts, answers: answers.map((answer, run) => answer && parseAnswer(answer, run)),
}));

function createElement(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// A letter, since a run's name is often a number.
function getRunLetter(run) {
  return String.fromCharCode("a".charCodeAt(0) + (run % 26)).repeat(1 + Math.floor(run / 26));
}

function createRunBadge(run) {
  const node = createElement("span", "run-badge");
  node.dataset.letter = getRunLetter(run);
  node.title = data.runs[run];
  node.style.setProperty("--color", `var(--run-${run})`);
  return node;
}

// A gold answer is shaded. Each run that predicts the text adds an underline in its colour.
function createMark(text, isGold, runs) {
  const node = createElement("mark", isGold ? "gold" : "", text);
  node.dataset.runs = runs.join(" ");
  node.style.paddingBottom = `${UNDERLINE_PIXELS * runs.length}px`;
  node.style.backgroundImage = runs.map((run) => `linear-gradient(var(--run-${run}), var(--run-${run}))`).join();
  node.style.backgroundSize = `100% ${UNDERLINE_PIXELS}px`;
  node.style.backgroundPosition = runs.map((_, level) => `left 0 bottom ${UNDERLINE_PIXELS * level}px`).join();
  return node;
}

function createFactLabel(kind, label) {
  const node = createElement("span", `fact-label ${kind}`);
  node.dataset.label = label;
  return node;
}

// Offsets count code points, which JavaScript's own string indices do not.
function markText(text, question, paragraphIndex, sentenceIndex) {
  const marks = [...question.goldMarks.map((mark) => ({ mark, run: null })), ...question.answers.filter((answer) => answer?.mark)];
  const spans = marks
    .filter(({ mark }) => mark[0] === paragraphIndex && mark[1] === sentenceIndex)
    .map(({ mark, run }) => ({ run, start: mark[2], end: mark[3] }));
  const characters = Array.from(text);
  const boundaries = [...new Set([0, characters.length, ...spans.flatMap(({ start, end }) => [start, end])])].sort((a, b) => a - b);
  return boundaries.slice(1).flatMap((end, index) => {
    const segment = characters.slice(boundaries[index], end).join("");
    const covering = spans.filter((span) => span.start <= boundaries[index] && end <= span.end);
    if (!covering.length) return segment;
    const predicted = covering.filter(({ run }) => run !== null);
    const badges = predicted.filter((span) => span.end === end).map(({ run }) => createRunBadge(run));
    return [createMark(segment, predicted.length < covering.length, predicted.map(({ run }) => run)), ...badges];
  });
}

// The label of a gold fact that some runs missed, or of another sentence that some runs reported.
function labelFact(question, isGold, containsSentence) {
  const wrongRuns = question.answers.filter((answer) => answer?.facts && containsSentence(answer.facts) !== isGold).map(({ run }) => run);
  if (!wrongRuns.length || !question.facts) return [];
  const kind = isGold ? "missed" : "extra";
  const label = createFactLabel(kind, data.runs.length > 1 ? `${kind} in ${wrongRuns.map(getRunLetter).join(", ")}` : kind);
  label.dataset.runs = wrongRuns.join(" ");
  return [label];
}

function renderParagraph([title, sentences], paragraphIndex, question) {
  const nodes = sentences.flatMap((text, index) => {
    const containsSentence = (facts) => facts.some((fact) => fact[0] === title && fact[1] === index);
    const isGold = containsSentence(question.facts ?? []);
    const sentence = createElement("span", isGold ? "gold-fact" : "", ...markText(text, question, paragraphIndex, index));
    return [index || title ? " " : "", ...labelFact(question, isGold, containsSentence), sentence];
  });
  const heading = title ? [createElement("b", "", ...markText(title, question, paragraphIndex, TITLE_INDEX), ":")] : [];
  return createElement("p", "", ...heading, ...nodes);
}

function renderAnswer(answer) {
  const errors = answer.errors.filter((error) => !error.startsWith("any "));
  const probability = answer.probability === null ? [] : [`probability ${answer.probability}%`];
  const details = [`F1 ${answer.f1}`, ...probability, ...(errors.length ? errors : ["right"])];
  return [
    createElement("dt", "", createRunBadge(answer.run), " ", data.runs[answer.run]),
    createElement("dd", "", answer.text === "" ? "(no answer)" : (answer.text ?? ""), createElement("span", "meta", details.join(" · "))),
  ];
}

function renderCard(question) {
  const gold = [createElement("dt", "", "gold"), createElement("dd", "", question.gold.join("  ·  ") || "(no answer)")];
  const paragraphs = data.passages[question.passage].map((paragraph, index) => renderParagraph(paragraph, index, question));
  return createElement(
    "article", "",
    createElement("h3", "", question.text), createElement("div", "meta", question.id),
    createElement("dl", "", ...gold, ...question.answers.filter(Boolean).flatMap(renderAnswer)),
    createElement("div", "passage", ...paragraphs),
  );
}

function renderLegend() {
  const items = [[createMark("gold answer", true, [])], ...data.runs.map((name, run) => [createMark(name, false, [run]), createRunBadge(run)])];
  if (questions.some((question) => question.facts)) {
    items.push(
      [createElement("span", "gold-fact", "gold fact")],
      [createFactLabel("missed", "missed"), "a gold fact that was not predicted"],
      [createFactLabel("extra", "extra"), "a predicted fact that is not gold"],
    );
  }
  return items.map((nodes) => createElement("span", "", ...nodes));
}
