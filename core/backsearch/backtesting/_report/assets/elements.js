// What the other scripts share. Text from a run reaches the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const column = (rows, name) => rows.map((row) => row[name]);
const axisDate = (index) => data.dates[index][0];
const dateLabel = (index) => data.dates[index][1];
const hasFailure = (cell) => cell.samples.some((sample) => sample.error);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

function outcomeTag({ outcome }) {
  const style = outcome === undefined ? "warn" : outcome === "yes" ? "good" : outcome === "no" ? "bad" : "plain";
  return element("span", { className: `tag ${style}`, title: `Outcome: ${outcome ?? "open"}` }, outcome ?? "open");
}

function article(index, isNew) {
  const [url, title, crawled] = data.documents[index];
  const label = title.trim() || url;
  const link = /^https?:\/\//i.test(url)
    ? element("a", { href: url, rel: "noopener noreferrer", target: "_blank" }, label)
    : element("span", { title: url }, label);
  const captured = element("small", { title: crawled }, ` captured ${crawled.slice(0, 10)} `);
  return element("li", {}, link, captured, isNew && element("span", { className: "tag plain" }, "new"));
}

function entry(left, right) {
  return element("div", { className: "entry" }, element("div", {}, ...left), element("div", {}, ...right));
}
