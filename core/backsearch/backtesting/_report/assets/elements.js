// What the other scripts share. Text from a run reaches the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const column = (rows, name) => rows.map((row) => row[name]);
const axisDate = (index) => data.dates[index][0];
const dateLabel = (index) => data.dates[index][1];
const hasFailure = (cell) => cell.samples.some((sample) => sample.error);
const isMarked = (cell) => cell.score && cell.samples.some((sample) => sample.flags?.some((flag) => data.markedFlags.includes(flag)));
const isLate = (index) => data.documents[index][4];

function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children.filter(Boolean));
  return node;
}

const tag = (style, text) => element("span", { className: `tag ${style}` }, text);

function outcomeTag({ outcome }) {
  const style = outcome === undefined ? "warn" : outcome === "yes" ? "good" : outcome === "no" ? "bad" : "plain";
  return element("span", { className: `tag ${style}`, title: `Outcome: ${outcome ?? "open"}` }, outcome ?? "open");
}

function article(index, isNew) {
  const [url, name, source, captured] = data.documents[index];
  const link = /^https?:\/\//i.test(url)
    ? element("a", { href: url, rel: "noopener noreferrer", target: "_blank" }, name)
    : element("span", { title: url }, name);
  const facts = element("small", {}, source && ` from ${source},`, ` ${url ? "captured" : "dated"} ${captured} `);
  const tags = [isLate(index) && tag("bad", "after the cutoff"), " ", isNew && tag("plain", "new")];
  return element("li", { className: isLate(index) ? "late" : "" }, link, facts, ...tags);
}

function entry(left, right) {
  return element("div", { className: "entry" }, element("div", {}, ...left), element("div", {}, ...right));
}
