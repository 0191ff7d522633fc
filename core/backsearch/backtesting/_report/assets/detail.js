// One question in full: every date's forecast, reasoning, tool calls and evidence.

const PINNINGS = {
  filtered: ["good", "filtered"],
  date_arg: ["warn", "given the date"],
  wrapper: ["good", "calls pinned tools"],
  web: ["good", "answered by the dated source"],
  replaced: ["plain", "replaced by a fixed text"],
  trusted: ["warn", "trusted"],
  unpinned: ["bad", "not pinned"],
};

function toolCall(index) {
  const [name, pinning, values] = data.calls[index];
  const [style, label] = PINNINGS[pinning] ?? [];
  return element("li", {}, element("code", {}, `${name} ${values}`), " ", label && tag(style, label));
}

function otherCalls({ unpinned = {}, trustedHosts = [], blockedHosts = [] }) {
  const call = (name, ...notes) => element("li", {}, element("code", {}, name), " ", ...notes);
  return [
    ...Object.entries(unpinned).map(([name, line]) => call(name, tag(...PINNINGS.unpinned), element("small", {}, ` from ${line}`))),
    ...trustedHosts.map((name) => call(name, tag(...PINNINGS.trusted))),
    ...blockedHosts.map((name) => call(name, tag("warn", "blocked"))),
  ];
}

function folded(title, items, open) {
  if (!items.length) return null;
  return element("details", { open }, element("summary", {}, `${title} (${items.length})`), element("ul", {}, ...items));
}

function describeSample(sample, cell, open) {
  const fresh = new Set(cell.fresh);
  const documents = (sample.documents ?? []).toSorted((one, other) => isLate(other) - isLate(one) || fresh.has(other) - fresh.has(one));
  const notes = (sample.flags ?? []).map((flag) => data.meanings[flag]);
  return element(
    "div",
    { className: "sample" },
    "number" in sample && element("b", {}, `Sample ${sample.number}: ${sample.says ?? "failed"}`),
    sample.error && element("p", { className: "error" }, sample.error),
    sample.note && element("p", {}, sample.note),
    sample.metadata && element("p", {}, element("code", {}, JSON.stringify(sample.metadata))),
    folded("Tool calls", (sample.calls ?? []).map(toolCall), open),
    folded("Hosts, programs and files", otherCalls(sample), open),
    folded("Evidence", documents.map((index) => article(index, fresh.has(index))), open || documents.some(isLate)),
    element("small", {}, notes.join(" · ")),
  );
}

function describeDate(question, cell, position, isLinked) {
  const isMove = question.move?.[1] === position;
  const headline = cell.says ?? (cell.samples.length ? "Failed" : "Did not run");
  const node = entry(
    [
      element("strong", {}, headline),
      element("small", {}, dateLabel(cell.at), cell.score && ` · score ${cell.score}`),
      isMove && element("div", { className: "move" }, `Largest move: ${question.move[3]}`),
      isMarked(cell) && element("div", {}, tag("bad", "scored on request")),
    ],
    [
      cell.inFull && element("p", { className: "in-full" }, cell.inFull),
      ...cell.samples.map((sample) => describeSample(sample, cell, isMove || isLinked || question.cells.length <= 12)),
      cell.missing && cell.samples.length && element("small", {}, `Samples that did not run: ${cell.missing}`),
    ],
  );
  node.classList.toggle("largest", isMove);
  return node;
}

function showDetail(question, linkedDate) {
  const [dialog, chart] = [byId("detail"), element("div", {})];
  const { id, score, unit, resolvedOn, price, recall, tags = [], rivals = [], cells = [] } = question;
  const facts = [
    id,
    score,
    unit && `unit: ${unit}`,
    resolvedOn && `resolved ${resolvedOn[1]}`,
    price && `market ${price.says} at ${price.at?.[1] ?? "an unknown time"}`,
    ...tags,
  ];
  const keys = curveKeys(question);
  if (rivals.length && !keys.length) keys.push(["This run", colour("--blue")]);
  rivals.forEach((rival, at) => keys.push([data.rivals[at] + (rival.score && `: ${rival.score}`), seriesColour(at), "dashed"]));
  const entries = cells.map((cell, position) => describeDate(question, cell, position, cell.at === linkedDate));
  const body = dialog.lastElementChild;
  clear(body);
  body.append(
    element("h3", {}, question.text, " ", outcomeTag(question)),
    element("small", {}, facts.filter(Boolean).join(" · ")),
    element("div", {}, recall && folded("Its reply when asked whether it knew the outcome", [element("li", {}, recall)], false)),
    legend(keys),
    chart,
    ...entries,
  );
  if (!dialog.open) dialog.showModal();
  plotQuestion(chart, question, 220, true);
  body.scrollTop = 0;
  const linked = entries[cells.findIndex((cell) => cell.at === linkedDate)];
  (linked?.querySelector(".late") ?? linked)?.scrollIntoView({ block: "nearest" });
}
