// Plotly reads markup, so a name from the run is escaped for it. Legends are HTML above each chart.

const DAY = 86_400_000;
const SERIES_COLOURS = ["--orange", "--green", "--purple", "--pink", "--teal", "--brown", "--olive", "--ink", "--muted"];
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
// Past the named colours, steps of the golden angle never repeat a hue.
const seriesColour = (index) => (index < SERIES_COLOURS.length ? colour(SERIES_COLOURS[index]) : `hsl(${(index * 137.5) % 360}, 65%, 55%)`);
const escapeMarkup = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const amount = (value, digits) => value.toLocaleString("en", Math.abs(value) < 10 ** digits ? { maximumSignificantDigits: digits } : { maximumFractionDigits: 0 });
const toTime = (date) => Date.parse(date.length > 10 && !date.endsWith("Z") ? `${date}Z` : date);

function plot(node, traces, { xaxis, yaxis, ...layout }) {
  const axis = { gridcolor: colour("--grid"), zeroline: false, fixedrange: true, automargin: true };
  Plotly.newPlot(
    node,
    traces,
    {
      margin: { l: 36, r: 8, t: 6, b: 24 },
      font: { family: "system-ui, sans-serif", size: 11, color: colour("--muted") },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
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

function legend(items) {
  const keys = items.map(([name, color, style = "solid"]) => {
    const swatch = element("i", {});
    swatch.style.borderTop = `3px ${style} ${color}`;
    return element("span", {}, swatch, name);
  });
  return element("div", { className: "legend" }, ...keys);
}

// Left to itself, Plotly spreads one date over milliseconds, and ticks the hours between a few days.
function dateAxis(dates) {
  const axis = { type: "date", showgrid: false, nticks: 5 };
  const times = dates.map(toTime);
  const [first, last] = [times.reduce((a, b) => Math.min(a, b)), times.reduce((a, b) => Math.max(a, b))];
  if (first === last) {
    const range = [first - DAY, last + DAY].map((time) => new Date(time).toISOString());
    return { ...axis, range, tickvals: [dates[0]], tickformat: "%b %-d, %Y" };
  }
  return last - first < 5 * DAY && dates[0].length === 10 ? { ...axis, dtick: DAY } : axis;
}

// Hover text for a probability, in which only certainty reads as 0% or 100%.
function percent(share) {
  for (let digits = 1; digits <= 6; digits++) {
    const rounded = +(100 * share).toFixed(digits);
    if ((rounded > 0 && rounded < 100) || share === 0 || share === 1) return `${rounded}%`;
  }
  return share > 0.5 ? "almost 100%" : "almost 0%";
}

const curveColour = (index) => (index ? seriesColour(data.rivals.length + index - 1) : colour("--blue"));

function curveKeys(question) {
  if (question.amounts) {
    const outcome = question.outcome === undefined ? [] : [["outcome", colour("--muted"), "dashed"]];
    const [, low, high] = question.curves ?? [];
    return [[low ? `median, with ${low} to ${high}` : "median", colour("--blue")], ...outcome];
  }
  return question.curves?.length > 1 ? question.curves.map((name, at) => [name, curveColour(at)]) : [];
}

function band(x, low, high) {
  const fill = colour("--band");
  if (x.length === 1) {
    return [{ x: [x[0], x[0]], y: [low[0], high[0]], mode: "lines", line: { color: fill, width: 14 }, hoverinfo: "skip" }];
  }
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  return [{ ...edge, y: low }, { ...edge, y: high, fill: "tonexty", fillcolor: fill }];
}

function questionTraces(question) {
  const answered = question.cells.filter((cell) => cell.y);
  const x = answered.map((cell) => axisDate(cell.at));
  const values = (curve) => answered.map((cell) => cell.y[curve]);
  const hover = (y, name) => ({
    text: y.map((value) => (name ? `${escapeMarkup(name)} ` : "") + (question.amounts ? amount(value, 6) : percent(value))),
    hovertemplate: "%{x}: %{text}<extra></extra>",
  });
  const line = (curve) => {
    const [y, color, fill] = [values(curve), curveColour(curve), colour("--card")];
    const edges = answered.map((cell) => (isMarked(cell) ? colour("--red") : color));
    const marker = {
      size: curve ? 4 : 6,
      symbol: answered.map((cell) => (isMarked(cell) ? "triangle-up" : "circle")),
      color: answered.map((cell, at) => (cell.score ? edges[at] : fill)),
      line: { color: edges, width: 1.5 },
    };
    const name = !question.amounts && question.curves.length > 1 && question.curves[curve];
    return { x, y, ...hover(y, name), mode: "lines+markers", line: { color, width: curve ? 1.2 : 2 }, marker };
  };
  const drawn = question.amounts ? [0] : (question.curves ?? []).keys();
  const traces = [...drawn].map(line);
  if (question.amounts && x.length && question.curves.length > 1) traces.push(...band(x, values(1), values(2)));
  const samples = answered.flatMap((cell) => cell.samples.filter((each) => each.y).map((each) => [cell.at, each.y[0]]));
  const through = (points, name) => ({ x: column(points, 0).map(axisDate), y: column(points, 1), ...hover(column(points, 1), name) });
  if (samples.length) traces.push({ ...through(samples, "one sample"), mode: "markers", marker: { color: colour("--blue"), size: 5, opacity: 0.35 } });
  question.rivals?.forEach(({ points }, at) => {
    const dashed = { color: seriesColour(at), width: 1.5, dash: "dash" };
    traces.push({ ...through(points, data.rivals[at]), mode: "lines+markers", line: dashed, marker: { size: 4 } });
  });
  return traces;
}

function plotQuestion(node, question, height, markMove) {
  if (!question.cells) return;
  const dates = question.cells.map((cell) => axisDate(cell.at));
  // A price or a resolution far outside the run's dates would squeeze the curve into a corner.
  const [first, last] = [toTime(dates[0]), toTime(dates.at(-1))];
  const isNear = (date) => date && Math.abs(toTime(date) - (first + last) / 2) <= last - first;
  const traces = questionTraces(question);
  const marks = (cells, symbol, color, label) => ({
    x: cells.map((cell) => axisDate(cell.at)),
    y: cells.map(() => 0.5),
    yaxis: "y2",
    cliponaxis: false,
    mode: "markers",
    marker: { symbol, color: colour(color), size: 8 },
    hovertemplate: `%{x}: ${label}<extra></extra>`,
  });
  const [failed, missing] = [question.cells.filter(hasFailure), question.cells.filter((cell) => cell.missing)];
  if (failed.length) traces.push(marks(failed, "x", "--red", "failed"));
  if (missing.length) traces.push(marks(missing, "square-open", "--muted", "did not run"));
  const { price, amounts, move } = question;
  const [pricedAt, resolvedOn] = [price?.at?.[0], question.resolvedOn?.[0]];
  if (isNear(pricedAt)) {
    const marker = { symbol: "diamond", color: colour("--ink"), size: 8 };
    traces.push({ x: [pricedAt], y: [price.y], mode: "markers", marker, hovertemplate: `%{x}: market ${percent(price.y)}<extra></extra>` });
  }
  const rule = (dash) => ({ type: "line", line: { color: colour("--muted"), width: 1.5, dash } });
  const fullHeight = { yref: "paper", y0: 0, y1: 1 };
  const shapes = [];
  if (isNear(resolvedOn)) shapes.push({ ...rule("dot"), ...fullHeight, x0: resolvedOn, x1: resolvedOn });
  if (amounts && amounts.outcome !== null) {
    shapes.push({ ...rule("dash"), xref: "paper", x0: 0, x1: 1, y0: amounts.outcome, y1: amounts.outcome });
  }
  if (markMove && move) {
    const shade = { type: "rect", layer: "below", fillcolor: colour("--highlight"), line: { width: 0 } };
    shapes.push({ ...shade, ...fullHeight, x0: dates[move[0]], x1: dates[move[1]] });
  }
  const rivalDates = (question.rivals ?? []).flatMap(({ points }) => column(points, 0).map(axisDate));
  // A cell with no forecast is marked in a strip under the chart, where its height cannot be read as one.
  const strip = failed.length || missing.length ? 20 / height : 0;
  const scale = amounts ? { nticks: 4 } : { range: [-0.06, 1.06], tickvals: [0, 0.5, 1], tickformat: ".0%" };
  if (strip) shapes.push({ type: "rect", layer: "below", fillcolor: colour("--grid"), line: { width: 0 }, xref: "paper", yref: "paper", x0: 0, x1: 1, y0: 0, y1: strip });
  plot(node, traces, {
    height,
    shapes,
    xaxis: { ...dateAxis([...dates, ...rivalDates]), anchor: "free", position: 0 },
    yaxis: { ...scale, domain: [1.3 * strip, 1] },
    ...(strip && { yaxis2: { domain: [0, strip], range: [0, 1], visible: false, fixedrange: true } }),
  });
}

function plotScoreCurve(node, section, points, balanced, xaxis) {
  const curve = (rows, value, line) => ({
    x: column(rows, "at"),
    y: column(rows, value),
    text: rows.map((row) => `${amount(row[value], 3)}, n=${row.n}`),
    line,
    mode: "lines+markers",
    marker: { size: 5 },
    hovertemplate: "%{x}: %{text}<extra></extra>",
  });
  const ranged = points.filter((point) => point.interval);
  const intervals = column(ranged, "interval");
  const traces = [
    curve(points, "loss", { color: colour("--blue"), width: 2.5 }),
    curve(points, "baseline", { color: colour("--muted"), width: 1.5, dash: "dot" }),
    ...band(column(ranged, "at"), column(intervals, 0), column(intervals, 1)),
  ];
  const keys = [["This run", colour("--blue")], [`Baseline: ${section.baseline}`, colour("--muted"), "dotted"]];
  if (balanced.some((point, at) => point.n !== points[at].n)) {
    traces.push(curve(balanced, "loss", { color: colour("--orange"), width: 1.5, dash: "dash" }));
    keys.push(["Scored at every date", colour("--orange"), "dashed"]);
  }
  const countAt = ({ at, n }) => ({ x: at, y: 0, yref: "paper", yanchor: "bottom", text: `n=${n}`, showarrow: false });
  const annotations = points.length * 52 <= node.clientWidth ? points.map(countAt) : [];
  const chart = element("div", {});
  clear(node);
  node.append(legend(keys), chart);
  plot(chart, traces, { height: 260, annotations, xaxis, yaxis: { rangemode: "tozero" } });
}

function plotCalibration(node, { calibration, calibrationAxes }) {
  const counts = column(calibration, "n");
  const share = (text) => ({ title: { text }, range: [-0.07, 1.07], tickformat: ".0%", dtick: 0.25 });
  const bins = {
    x: column(calibration, "mean_probability"),
    y: column(calibration, "frequency"),
    text: calibration.map((bin) => `stated ${percent(bin.mean_probability)}, happened ${percent(bin.frequency)}, n=${bin.n}`),
    mode: "markers",
    marker: { color: colour("--blue"), size: counts.map((count) => 6 + 16 * Math.sqrt(count / Math.max(...counts))) },
    hovertemplate: "%{text}<extra></extra>",
  };
  const ideal = { x: [0, 1], y: [0, 1], mode: "lines", line: { color: colour("--muted"), width: 1, dash: "dot" }, hoverinfo: "skip" };
  plot(node, [ideal, bins], { height: 284, xaxis: share(calibrationAxes[0]), yaxis: share(calibrationAxes[1]) });
}

function plotScores() {
  document.querySelectorAll("section.scores").forEach((node, at) => {
    const section = data.sections[at];
    const { byDate, balanced, byLeadTime } = section;
    plotScoreCurve(node.querySelector(".by-date"), section, byDate, balanced, dateAxis(column(byDate, "at")));
    if (byLeadTime.length) {
      const xaxis = { type: "category", showgrid: false, title: { text: "Days left" } };
      plotScoreCurve(node.querySelector(".by-lead-time"), section, byLeadTime, [], xaxis);
    }
    plotCalibration(node.querySelector(".calibration"), section);
  });
}
