// One question in full: every date's forecast, reasoning, tool calls and evidence.

const PINNINGS = {
  filtered: ["good", "filtered"],
  date_arg: ["warn", "given the date"],
  trusted: ["warn", "trusted"],
  unpinned: ["bad", "not pinned"],
};

function toolCall(index) {
  const [name, pinning, values] = data.calls[index];
  const [style, label] = PINNINGS[pinning] ?? [];
  const tag = label && element("span", { className: `tag ${style}` }, label);
  return element("li", {}, element("code", {}, `${name} ${values}`), " ", tag);
}

function folded(title, items, open) {
  if (!items.length) return null;
  return element("details", { open }, element("summary", {}, `${title} (${items.length})`), element("ul", {}, ...items));
}

function describeSample(sample, cell, open) {
  const fresh = new Set(cell.fresh);
  const documents = (sample.documents ?? []).toSorted((one, other) => fresh.has(other) - fresh.has(one));
  const notes = (sample.flags ?? []).map((flag) => data.meanings[flag]);
  return element(
    "div",
    { className: "sample" },
    "number" in sample && element("b", {}, `Sample ${sample.number}: ${sample.says ?? "failed"}`),
    sample.error && element("p", { className: "error" }, sample.error),
    sample.note && element("p", {}, sample.note),
    sample.metadata && element("p", {}, element("code", {}, JSON.stringify(sample.metadata))),
    folded("Tool calls", (sample.calls ?? []).map(toolCall), open),
    folded("Evidence", documents.map((index) => article(index, fresh.has(index))), open),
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
      isMove && element("div", { className: "move" }, `Largest move, from ${question.cells[question.move[0]].says}`),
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
  const { id, score, unit, resolvedOn, price, rivals = [], cells = [] } = question;
  const facts = [
    id,
    score,
    unit && `unit: ${unit}`,
    resolvedOn && `resolved ${resolvedOn}`,
    price && `market ${price.says} at ${price.at ?? "an unknown time"}`,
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
    legend(keys),
    chart,
    ...entries,
  );
  if (!dialog.open) dialog.showModal();
  plotQuestion(chart, question, 220, true);
  body.scrollTop = 0;
  entries[cells.findIndex((cell) => cell.at === linkedDate)]?.scrollIntoView({ block: "nearest" });
}
