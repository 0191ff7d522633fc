// Text from a run reaches the page only as text nodes. Plotly reads markup, so it gets numbers and dates alone.
"use strict";

const PAGE_SIZE = 12;
const [BLUE, ORANGE, GREY, RED, GRID] = ["#2160c4", "#c96a0b", "#8791a0", "#c4281c", "#edf0f3"];
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const percent = (probability) => `${+(100 * probability).toFixed(1)}%`;
const column = (rows, name) => rows.map((row) => row[name]);
const isScored = (cell) => cell.p !== null && !cell.flags.some((flag) => data.neverScored.includes(flag));

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function plot(node, traces, { xaxis, yaxis, ...layout }) {
  const axis = { gridcolor: GRID, zeroline: false, fixedrange: true, automargin: true };
  Plotly.newPlot(
    node,
    traces,
    {
      margin: { l: 36, r: 8, t: 6, b: 24 },
      font: { family: "system-ui, sans-serif", size: 11, color: "#5b6676" },
      showlegend: false,
      xaxis: { ...axis, ...xaxis },
      yaxis: { ...axis, ...yaxis },
      ...layout,
    },
    { displayModeBar: false, responsive: true },
  );
}

function clear(node) {
  node.querySelectorAll(".js-plotly-plot").forEach((chart) => Plotly.purge(chart));
  node.replaceChildren();
}

function plotQuestion(node, question, height) {
  const answered = question.cells.filter((cell) => cell.p !== null);
  const failed = question.cells.filter((cell) => cell.p === null);
  const dates = column(question.cells, "at");
  // A price or a resolution far outside the run's dates would squeeze the curve into a corner.
  const [first, last] = [Date.parse(dates[0]), Date.parse(dates.at(-1))];
  const isNear = (date) => Math.abs(Date.parse(date) - (first + last) / 2) <= last - first;
  const mark = (x, y, symbol, color, label) => ({
    x,
    y: x.map(() => y),
    mode: "markers",
    marker: { symbol, color, size: 8 },
    hovertemplate: `%{x}: ${label}<extra></extra>`,
  });
  const traces = [
    {
      x: column(answered, "at"),
      y: column(answered, "p"),
      mode: "lines+markers",
      line: { color: BLUE, width: 2 },
      marker: { size: 6, color: answered.map((cell) => (isScored(cell) ? BLUE : "#fff")), line: { color: BLUE, width: 1.5 } },
      hovertemplate: "%{x}: %{y:.1%}<extra></extra>",
    },
    mark(column(failed, "at"), 0.5, "x", RED, "failed"),
  ];
  if (question.price !== null && isNear(question.priceAt)) {
    traces.push(mark([question.priceAt], question.price, "diamond", ORANGE, "market %{y:.1%}"));
  }
  const line = { color: GREY, width: 1.5, dash: "dot" };
  const resolution = { type: "line", x0: question.resolvedOn, x1: question.resolvedOn, y0: 0, y1: 1, line };
  plot(node, traces, {
    height,
    shapes: isNear(question.resolvedOn) ? [resolution] : [],
    xaxis: { type: "date", showgrid: false, nticks: 5 },
    yaxis: { range: [-0.06, 1.06], tickvals: [0, 0.5, 1], tickformat: ".0%" },
  });
}

function outcomeTag({ outcome }) {
  const [style, label] = outcome === null ? ["warn", "open"] : outcome ? ["good", "yes"] : ["bad", "no"];
  return element("span", { className: `tag ${style}`, title: "Outcome" }, label);
}

function article(number) {
  const [url, title, crawled] = data.documents[number];
  const label = title.trim() || url;
  const link = /^https?:\/\//i.test(url)
    ? element("a", { href: url, rel: "noopener noreferrer", target: "_blank" }, label)
    : element("span", { title: url }, label);
  return element("li", {}, link, " ", element("small", {}, `captured ${crawled.slice(0, 10)}`));
}

function entry(headline, when, cell, ...body) {
  const notes = cell.flags.map((flag) => data.meanings[flag]);
  if (cell.served && !cell.fresh.length) notes.unshift(`nothing new among the ${cell.served} served`);
  return element(
    "div",
    { className: "entry" },
    element("div", {}, element("strong", {}, headline), element("small", {}, when)),
    element("div", {}, ...body, element("ul", {}, ...cell.fresh.map(article)), element("small", {}, notes.join(" · "))),
  );
}

function showDetail(question) {
  const [dialog, chart] = [byId("detail"), element("div", {})];
  const facts = [question.id, question.resolvedOn && `resolved ${question.resolvedOn}`];
  if (question.price !== null) facts.push(`market ${percent(question.price)} at ${question.priceAt ?? "an unknown time"}`);
  clear(dialog.lastElementChild);
  dialog.lastElementChild.append(
    element("h3", {}, question.text, " ", outcomeTag(question)),
    element("small", {}, facts.filter(Boolean).join(" · ")),
    chart,
    ...question.cells.map((cell) =>
      entry(cell.p === null ? "Failed" : percent(cell.p), cell.at, cell, element("p", {}, cell.note)),
    ),
  );
  dialog.showModal();
  plotQuestion(chart, question, 220);
}

function showMoves() {
  const entries = data.moves.map(([number, from, to]) => {
    const question = data.questions[number];
    const [before, after] = [question.cells[from], question.cells[to]];
    const title = element("p", {}, element("b", {}, question.text.split("\n\n")[0]), " ", outcomeTag(question));
    return entry(`${percent(before.p)} → ${percent(after.p)}`, `${before.at} to ${after.at}`, after, title);
  });
  byId("moves").append(...(entries.length ? entries : ["No forecast changed from one date to the next."]));
}

const RANKINGS = {
  given: () => 0,
  moved(question) {
    const values = column(question.cells, "p").filter((value) => value !== null);
    return values.slice(1).reduce((most, value, at) => Math.max(most, Math.abs(value - values[at])), 0);
  },
  missed(question) {
    const losses = question.cells.filter(isScored).map((cell) => (cell.p - question.outcome) ** 2);
    return losses.length ? losses.reduce((sum, loss) => sum + loss) / losses.length : -1;
  },
};

// Only one page of charts exists at a time, so that thousands of questions open as fast as a dozen.
function showQuestions(start) {
  const [wanted, rank] = [byId("filter").value.trim().toLowerCase(), RANKINGS[byId("order").value]];
  const matches = data.questions
    .filter((question) => `${question.id} ${question.text}`.toLowerCase().includes(wanted))
    .map((question) => [rank(question), question])
    .sort((one, other) => other[0] - one[0]);
  const shown = matches.slice(start, start + PAGE_SIZE).map(([, question]) => [question, element("div", {})]);
  clear(byId("questions"));
  for (const [question, chart] of shown) {
    const title = element("button", { title: question.text }, question.text);
    const properties = { className: "card", onclick: () => showDetail(question) };
    byId("questions").append(element("div", properties, element("header", {}, title, outcomeTag(question)), chart));
  }
  for (const [question, chart] of shown) plotQuestion(chart, question, 130);
  const end = start + shown.length;
  byId("position").textContent = matches.length ? `${start + 1}–${end} of ${matches.length}` : "No match";
  Object.assign(byId("previous"), { disabled: start === 0, onclick: () => showQuestions(start - PAGE_SIZE) });
  Object.assign(byId("next"), { disabled: end === matches.length, onclick: () => showQuestions(end) });
}

function plotScores() {
  const curve = (points, value, name, line) => ({
    x: column(points, "at"),
    y: column(points, value),
    customdata: column(points, "n"),
    name,
    line,
    mode: "lines+markers",
    marker: { size: 5 },
    hovertemplate: "%{x}: %{y:.3f}, n=%{customdata}<extra></extra>",
  });
  const ranged = data.byDate.filter((point) => point.interval);
  const edge = (side) => ({
    x: column(ranged, "at"),
    y: ranged.map((point) => point.interval[side]),
    mode: "lines",
    line: { width: 0 },
    hoverinfo: "skip",
    showlegend: false,
  });
  const countAt = ({ at, n }) => ({ x: at, y: 0, yref: "paper", yanchor: "bottom", text: `n=${n}`, showarrow: false });
  const traces = [
    edge(0),
    { ...edge(1), fill: "tonexty", fillcolor: "rgba(33, 96, 196, 0.1)" },
    curve(data.byDate, "brier", "All scored questions", { color: BLUE, width: 2.5 }),
    curve(data.balanced, "brier", "Scored at every date", { color: ORANGE, width: 1.5, dash: "dash" }),
    curve(data.byDate, "baseRate", "Base rate", { color: GREY, width: 1.5, dash: "dot" }),
  ];
  plot(byId("by-date"), traces, {
    height: 290,
    showlegend: true,
    annotations: data.byDate.length <= 14 ? data.byDate.map(countAt) : [],
    legend: { orientation: "h", y: 1.12, traceorder: "normal" },
    xaxis: { type: "date", showgrid: false },
    yaxis: { rangemode: "tozero" },
  });

  const counts = column(data.calibration, "n");
  const share = (text) => ({ title: { text }, range: [-0.07, 1.07], tickformat: ".0%", dtick: 0.25 });
  const bins = {
    x: column(data.calibration, "mean_probability"),
    y: column(data.calibration, "frequency"),
    customdata: counts,
    mode: "markers",
    marker: { color: BLUE, size: counts.map((count) => 6 + 16 * Math.sqrt(count / Math.max(...counts))) },
    hovertemplate: "forecast %{x:.0%}, happened %{y:.0%}, n=%{customdata}<extra></extra>",
  };
  const ideal = { x: [0, 1], y: [0, 1], mode: "lines", line: { color: GREY, width: 1, dash: "dot" }, hoverinfo: "skip" };
  plot(byId("calibration"), [ideal, bins], { height: 290, xaxis: share("Forecast"), yaxis: share("Resolved yes") });
}

let typing;
byId("filter").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => showQuestions(0), 150);
};
byId("order").onchange = () => showQuestions(0);
showQuestions(0);
showMoves();
if (data.byDate.length) plotScores();
