// The list of questions, the largest moves, and navigation.
// The list's state is kept in the browser's history, and the open question in the address, so Back restores both.

const PAGE_SIZE = 12;
const LEGEND_KEYS_ON_CARD = 4;
let listed = { filter: "", order: "given", start: 0, pair: byId("pair")?.value };

// Each gives the keys to sort a question by, in rising order. Scores of different kinds or units cannot be compared.
const ORDERS = {
  given: () => () => [],
  moved: () => (question) => [-(question.move?.[2] ?? 0)],
  missed: () => (question) => [question.loss === undefined, question.kind, question.unit ?? "", -(question.loss ?? 0)],
  disputed: () => {
    const places = new Map(data.pairs[listed.pair].map(([number], place) => [number, place]));
    return (_, number) => [places.get(number) ?? Infinity];
  },
  incomplete: () => (question) => [-(question.cells ?? []).filter((cell) => cell.missing || hasFailure(cell)).length],
};

function compareKeys(one, other) {
  const at = one.findIndex((key, index) => key !== other[index]);
  return at < 0 ? 0 : one[at] < other[at] ? -1 : 1;
}

// A card shows the score that the list is sorted by.
function scoreOnCard(question, number) {
  if (listed.order !== "disputed") return question.score ?? "not scored";
  const [, scores] = data.pairs[listed.pair].find(([each]) => each === number) ?? [];
  return scores ? `${scores} (${byId("pair").selectedOptions[0].text})` : "no difference";
}

function card(question, number, chart) {
  const title = element("button", { title: question.text }, question.title ?? question.text);
  const facts = element("small", {}, element("b", {}, scoreOnCard(question, number)), ` · ${question.id}`);
  const keys = curveKeys(question);
  if (keys.length > LEGEND_KEYS_ON_CARD + 1) keys.splice(LEGEND_KEYS_ON_CARD, Infinity, [`and ${keys.length - LEGEND_KEYS_ON_CARD} more`, "transparent"]);
  const properties = { className: "card", onclick: () => (location.hash = `question-${number}`) };
  return element("div", properties, element("header", {}, title, outcomeTag(question)), facts, keys.length && legend(keys), chart);
}

// Only one page of charts exists at a time, so that thousands of questions open as fast as a dozen.
function showQuestions() {
  const [wanted, keysOf, start] = [listed.filter.trim().toLowerCase(), ORDERS[listed.order](), listed.start];
  const matches = data.questions
    .map((question, number) => ({ question, number }))
    .filter(({ question }) => `${question.id} ${question.text} ${question.tags ?? ""}`.toLowerCase().includes(wanted))
    .map((match) => ({ ...match, keys: keysOf(match.question, match.number) }))
    .sort((one, other) => compareKeys(one.keys, other.keys));
  if (start && start >= matches.length) return changeList({ start: 0 }); // The report has been written again.
  const shown = matches.slice(start, start + PAGE_SIZE).map((match) => ({ ...match, chart: element("div", {}) }));
  clear(byId("questions"));
  byId("questions").append(...shown.map(({ question, number, chart }) => card(question, number, chart)));
  for (const { question, chart } of shown) plotQuestion(chart, question, 130);
  for (const node of document.querySelectorAll("[data-pair]")) node.hidden = node.dataset.pair !== listed.pair;
  const end = start + shown.length;
  byId("position").textContent = matches.length ? `${start + 1}–${end} of ${matches.length}` : "No match";
  Object.assign(byId("previous"), { disabled: start === 0, onclick: () => changeList({ start: start - PAGE_SIZE }) });
  Object.assign(byId("next"), { disabled: end === matches.length, onclick: () => changeList({ start: end }) });
}

function changeList(changes) {
  listed = { ...listed, ...changes };
  history.replaceState({ ...history.state, listed }, "");
  showQuestions();
}

function showMoves() {
  const entries = data.moves.map(([number, from, to, says]) => {
    const question = data.questions[number];
    const [before, after] = [question.cells[from], question.cells[to]];
    const link = element("a", { className: "question", href: `#question-${number}-${after.at}` }, question.title ?? question.text);
    const wasServed = after.samples.some((sample) => sample.documents);
    const dates = `${dateLabel(before.at).split(" (")[0]} to ${dateLabel(after.at)}`;
    return entry(
      [element("strong", {}, says), element("small", {}, dates)],
      [
        element("p", {}, link, " ", outcomeTag(question)),
        element("ul", {}, ...after.fresh.map((index) => article(index, false))),
        !after.fresh.length && element("small", {}, wasServed ? "no new article" : data.meanings.no_documents),
      ],
    );
  });
  byId("moves").append(...(entries.length ? entries : ["No scored forecast changed from one date to the next."]));
}

function showAddressedQuestion() {
  const [, number, date] = location.hash.match(/^#question-(\d+)(?:-(\d+))?$/) ?? [];
  if (data.questions[number]) showDetail(data.questions[number], Number(date));
  else byId("detail").close();
}

// Returns whether the list has to be drawn again.
function restoreControls() {
  const saved = history.state?.listed;
  const offers = (id, value) => [...(byId(id)?.options ?? [{}])].some((option) => option.value === value);
  const isOffered = offers("order", saved?.order) && offers("pair", saved?.pair);
  const changed = isOffered && JSON.stringify(saved) !== JSON.stringify(listed);
  if (changed) listed = saved;
  byId("filter").value = listed.filter;
  byId("order").value = listed.order;
  if (byId("pair")) byId("pair").value = listed.pair;
  return changed;
}

// On a phone a row is stacked, and each figure shows its column's heading.
function labelTables() {
  for (const table of document.querySelectorAll("table:has(thead)")) {
    const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    for (const cell of table.querySelectorAll("td")) cell.dataset.label = headings[cell.cellIndex];
  }
}

function draw() {
  const rivals = data.rivals.map((name, at) => [name, seriesColour(at), "dashed"]);
  if (rivals.length) byId("runs").replaceChildren(legend([["This run", colour("--blue")], ...rivals]));
  showQuestions();
  plotScores();
  showAddressedQuestion();
}

let typing;
const readControls = () => changeList({ filter: byId("filter").value, order: byId("order").value, start: 0 });
byId("order").onchange = readControls;
byId("pair")?.addEventListener("change", (event) => changeList({ pair: event.target.value, start: 0 }));
byId("filter").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(readControls, 150);
};
byId("detail").onclose = () => {
  if (byId("detail").open || !location.hash.startsWith("#question-")) return;
  if (history.state?.reachedByLink) history.back();
  else history.replaceState(history.state, "", location.href.split("#")[0]);
};
addEventListener("hashchange", () => {
  if (!history.state) history.replaceState({ listed, reachedByLink: true }, "");
  if (restoreControls()) showQuestions();
  showAddressedQuestion();
});
addEventListener("pageshow", (event) => event.persisted && restoreControls());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);

restoreControls();
history.replaceState({ ...history.state, listed }, "");
labelTables();
showMoves();
draw();
